package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/ailens/ailens/internal/specimen"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/policy/aiorigin"
)

// governComparisons set judging a signed photo beside only hashing it, which no
// validator can do without. The ratio is therefore below one for a single photo.
func governComparisons() (list []comparison) {
	for _, c := range []struct {
		name         string
		side, photos int
	}{{"a 5 MB photo", 2300, 1}, {"a 200 KB photo", 460, 1}, {"four 5 MB photos", 2300, 4}} {
		list = append(list, comparison{name: "Govern, " + c.name, peer: "SHA-256 on one core", setup: func(string) (side, side, error) {
			ca := specimen.NewAuthority()
			photo := ca.Sign(specimen.JPEG(c.side), specimen.Manifest{Source: "digitalCapture", Stamper: ca, Responder: ca}).Image
			items := slices.Repeat([]aiorigin.Item{{Image: photo}}, c.photos)
			filter := aiorigin.Filter{Policy: aiorigin.Standard()}
			trustErr := errors.Join(filter.Trust.AddSigners(ca.PEM()), filter.Trust.AddTimeStampers(ca.PEM()))
			l, err := lens.New(lens.Config{Filter: filter})
			ours := func(int) (string, error) {
				governed, err := l.Govern(context.Background(), items...)
				for _, v := range governed.Verdicts {
					if v.Level != aiorigin.VerifiedNonGenerative {
						return "", fmt.Errorf("the photo is %s: %q", v.Level, v.Limitations)
					}
				}
				return "", err
			}
			theirs := func(int) (string, error) {
				for _, item := range items {
					sha256.Sum256(item.Image)
				}
				return "", nil
			}
			return ours, theirs, errors.Join(trustErr, err)
		}})
	}
	return list
}

package aiorigin_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ailens/ailens/internal/testenv"
	"github.com/ailens/ailens/policy/aiorigin"
	"github.com/ailens/ailens/policy/aiorigin/internal/container"
)

// reference holds another validator's verdicts on the public images.
type reference struct {
	ValidatedAt time.Time
	Files       []struct {
		File, C2PA string
		Oracle     map[string]struct{ State string }
	}
}

func publicFilter(t testing.TB, setting string) (aiorigin.Filter, reference) {
	t.Helper()
	var ref reference
	if err := json.Unmarshal(testenv.Read(t, "provenance/expected.json"), &ref); err != nil || len(ref.Files) != 42 {
		t.Fatalf("read %d images, want 42: %v", len(ref.Files), err)
	}
	f := aiorigin.Filter{Policy: aiorigin.Standard(), At: ref.ValidatedAt}
	add := func(to func([]byte) error, names ...string) {
		for _, name := range names {
			if err := to(testenv.Read(t, "provenance/trust/"+name+".pem")); err != nil {
				t.Fatal(err)
			}
		}
	}
	if setting != "no_anchors" {
		add(f.Trust.AddSigners, "C2PA-TRUST-LIST")
		add(f.Trust.AddTimeStampers, "C2PA-TSA-TRUST-LIST")
	}
	if setting == "all" {
		add(f.Trust.AddSigners, "interim-anchors", "interim-allowed", "test_cert_root_bundle")
		add(f.Trust.AddTimeStampers, "interim-anchors")
	}
	return f, ref
}

func publicImage(t testing.TB, name string) []byte { return testenv.Read(t, "provenance/images/"+name) }

func TestCredentialsAgreeWithTheReference(t *testing.T) {
	for _, setting := range []string{"no_anchors", "official", "all"} {
		f, ref := publicFilter(t, setting)
		for _, file := range ref.Files {
			want := map[string]string{"none": "none", "remote": "none", "unreadable": "invalid"}[file.C2PA]
			want += strings.ToLower(file.Oracle[setting].State)
			if v := f.Judge(t.Context(), item{Image: publicImage(t, path.Base(file.File))})[0]; string(v.Credential) != want {
				t.Errorf("%s, %s: %s %q, want %s", file.File, setting, v.Credential, v.Limitations, want)
			}
		}
	}
}

func TestLevelsOfPublicImages(t *testing.T) {
	levels := map[aiorigin.Level][]string{
		aiorigin.VerifiedNonGenerative: {"pixel-capture.jpg"},
		aiorigin.VerifiedAI:            {"pixel-capture-then-genai-edit.jpg", "google-generated.jpg"},
		aiorigin.DeclaredAI: {
			"Firefly_tabby_cat.jpg", "DALL-E_cloud_surfing_puppy.webp", "ChatGPT_Image.png", "amazon-titan-g1.png",
			"c2pa-rs-ocsp.jpg", "composite-dst.jpg", "genai-actions-v2.jpg", "xmp-only-genai-edit.jpg",
		},
		aiorigin.LikelyAI: {
			"automatic1111_cropped.png", "automatic1111_cropped.jpg", "img2img_cropped.png",
			"fooocus1_cropped.png", "invokeai_imeta1.png", "novelai1_cropped.png",
		},
	}
	f, ref := publicFilter(t, "official")
	for _, file := range ref.Files {
		name, want := path.Base(file.File), aiorigin.Unknown
		for level, names := range levels {
			if slices.Contains(names, name) {
				want = level
			}
		}
		v := f.Judge(t.Context(), item{Image: publicImage(t, name)})[0]
		if v.Level != want || slices.Contains(v.Limitations, "remote-manifest") != (file.C2PA == "remote") {
			t.Errorf("%s: %s %q, want %s", name, v.Level, v.Limitations, want)
		}
	}
}

func TestTamperedPublicImagesAreNotVerified(t *testing.T) {
	f, _ := publicFilter(t, "official")
	random := rand.New(rand.NewPCG(1, 2))
	parse := func(name string) *container.File {
		file, err := container.Parse(publicImage(t, name))
		if err != nil {
			t.Fatal(err)
		}
		return file
	}
	names := []string{"pixel-capture.jpg", "pixel-capture-then-genai-edit.jpg", "google-generated.jpg"}
	for n, name := range names {
		file, other := parse(name), parse(names[(n+1)%len(names)])
		box := func(f *container.File, name string) container.Box {
			return f.Boxes[slices.IndexFunc(f.Boxes, func(b container.Box) bool { return b.Name == name })]
		}
		store, scan, theirs := box(file, "C2PA"), box(file, "SOS"), box(other, "C2PA")
		places := []int{scan.End - 1}
		for range 8 {
			places = append(places, scan.Body+random.IntN(scan.End-scan.Body))
		}
		// In every manifest: each source type, the claim, and the last byte of the signature.
		for marker, shift := range map[string]int{"digitalsourcetype/": 20, "created_assertions": 30, "\xf6\x58\x40": 66} {
			before := len(places)
			for at := store.Start; ; at++ {
				i := bytes.Index(file.Data[at:store.End], []byte(marker))
				if at += i; i < 0 {
					break
				}
				places = append(places, at+shift)
			}
			if len(places) == before {
				t.Fatalf("%s has no %q", name, marker)
			}
		}
		items := []item{{ID: "moved", Image: slices.Concat(other.Data[:theirs.Start], file.Data[store.Start:store.End], other.Data[theirs.End:])}}
		for _, at := range places {
			changed := slices.Clone(file.Data)
			changed[at] ^= 1
			items = append(items, item{Image: changed})
		}
		for i, v := range f.Judge(t.Context(), items...) {
			if v.Credential != aiorigin.Invalid || strings.HasPrefix(string(v.Level), "verified") {
				t.Errorf("%s, change %d: %s, %s", name, i, v.Credential, v.Level)
			}
		}
		t.Logf("%s: %d changes", name, len(items))
	}
}

func TestSavedPagesAreRestored(t *testing.T) {
	names, _ := filepath.Glob(testenv.Data(t, "pages/*/source.html"))
	if len(names) != 17 {
		t.Fatalf("found %d pages, want 17", len(names))
	}
	for _, name := range names {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		roundTrip(t, parsePage(t, string(text)), string(text))
	}
}

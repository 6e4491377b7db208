// Package container finds the parts of a JPEG, PNG or WebP file that speak of
// its origin. It decodes no pixels.
//
// Any bytes may be given. What it allocates is bounded by their length and by
// the limits below, never by a length that the file claims.
package container

import (
	"bytes"
	"errors"
)

const (
	maxBoxes    = 1 << 16 // a 128 MiB PNG in the usual 8 KiB chunks has a quarter of this
	maxInflated = 4 << 20 // all of a file's compressed text together
)

// The names of the boxes that have none in their own format.
const (
	StoreBox = "C2PA"       // the whole manifest store, however many segments hold it
	AfterBox = "c2pa.after" // whatever follows the end of the image
)

// ErrFormat is the error for a file of any other format.
var ErrFormat = errors.New("not a JPEG, PNG or WebP image")

// A Box is a segment or chunk, named as C2PA's box hash names it.
type Box struct {
	Name       string
	Start, End int
	// Body and BodyEnd bound what lies inside the box's framing.
	Body, BodyEnd int
	// Descriptive is set if the box only describes the image, so that no change
	// to its body could change a pixel.
	Descriptive bool
}

// A Text is a piece of free-form metadata.
type Text struct {
	Key   string // a PNG keyword, or else "exif" or "comment"
	Value []byte
}

// A File is what was found in an image. Its slices may share the image's memory.
type File struct {
	Data   []byte
	Boxes  []Box
	Store  []byte // the C2PA manifest store, as JUMBF
	Stores int    // how many stores there are; Store is the first
	XMP    [][]byte
	Texts  []Text
	// Damaged is set if part of the file could not be read.
	Damaged bool

	inflated int
}

// Parse reads as much of an image as it can.
func Parse(data []byte) (*File, error) {
	f := &File{Data: data}
	var complete bool
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xd8\xff")):
		complete = f.readJPEG()
	case bytes.HasPrefix(data, []byte(pngSignature)):
		complete = f.readPNG()
	case len(data) >= riffHeader && string(data[:4]) == "RIFF" && string(data[8:12]) == "WEBP":
		complete = f.readWebP()
	default:
		return nil, ErrFormat
	}
	f.Damaged = f.Damaged || !complete
	if end := f.Boxes[len(f.Boxes)-1].End; end < len(data) {
		f.Boxes = append(f.Boxes, Box{Name: AfterBox, Start: end, End: len(data), Body: end, BodyEnd: len(data)})
	}
	return f, nil
}

func (f *File) addStore(b *Box) {
	b.Name = StoreBox
	if f.Stores++; f.Stores == 1 {
		f.Store = f.Data[b.Body:b.BodyEnd:b.BodyEnd]
	}
}

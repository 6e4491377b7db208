// Package specimen makes images for tests: plain, with metadata, and with
// content credentials signed by a throwaway authority. It shares no code with
// the packages that read them.
package specimen

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/jpeg"
	"image/png"
	"math/rand/v2"
	"slices"
)

// An Image is a file in the making.
type Image []byte

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func noise(side int) image.Image {
	pixels := image.NewGray(image.Rect(0, 0, side, side))
	must(rand.NewChaCha8([32]byte{byte(side)}).Read(pixels.Pix))
	return pixels
}

// JPEG returns a square of noise, of about one byte a pixel.
func JPEG(side int) Image {
	var file bytes.Buffer
	check(jpeg.Encode(&file, noise(side), &jpeg.Options{Quality: 95}))
	return file.Bytes()
}

// PNG returns a square of noise.
func PNG(side int) Image {
	var file bytes.Buffer
	check(png.Encode(&file, noise(side)))
	return file.Bytes()
}

// WebP returns a well-framed file whose picture is not meant to be decoded.
func WebP(side int) Image {
	return Image("RIFF\x04\x00\x00\x00WEBP").With("VP8L", PNG(side))
}

func (img Image) isJPEG() bool { return img[0] == 0xff }
func (img Image) isPNG() bool  { return img[0] == 0x89 }

// slot is where new segments and chunks go.
func (img Image) slot() int {
	switch {
	case img.isJPEG():
		return 2
	case img.isPNG():
		return 33 // after IHDR
	}
	return len(img)
}

// With adds a chunk, or to a JPEG the segment whose marker is the one byte of name.
func (img Image) With(name string, body []byte) Image { return img.insert(img.frame(name, body)) }

func (img Image) frame(name string, body []byte) []byte {
	size := uint32(len(body))
	switch {
	case img.isJPEG():
		return slices.Concat([]byte{0xff, name[0]}, binary.BigEndian.AppendUint16(nil, uint16(size+2)), body)
	case img.isPNG():
		chunk := slices.Concat(binary.BigEndian.AppendUint32(nil, size), []byte(name), body)
		return binary.BigEndian.AppendUint32(chunk, crc32.ChecksumIEEE(chunk[4:]))
	}
	return slices.Concat([]byte(name), binary.LittleEndian.AppendUint32(nil, size), body, make([]byte, size%2))
}

func (img Image) insert(framed []byte) Image {
	out := slices.Concat(img[:img.slot()], framed, img[img.slot():])
	if !img.isJPEG() && !img.isPNG() {
		binary.LittleEndian.PutUint32(out[4:], uint32(len(out)-8))
	}
	return out
}

// WithText adds free text: under a keyword in a PNG, compressed, or else as EXIF.
func (img Image) WithText(keyword, text string) Image {
	switch {
	case img.isJPEG():
		return img.With("\xe1", []byte("Exif\x00\x00"+text))
	case img.isPNG():
		body := bytes.NewBufferString(keyword + "\x00\x00")
		w := zlib.NewWriter(body)
		must(w.Write([]byte(text)))
		check(w.Close())
		return img.With("zTXt", body.Bytes())
	}
	return img.With("EXIF", []byte(text))
}

// WithXMP adds a packet with the given rdf:Description elements. The prefixes
// rdf, ext (IPTC's extension) and dcterms are declared.
func (img Image) WithXMP(descriptions string) Image {
	packet := `<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"` +
		` xmlns:ext="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" xmlns:dcterms="http://purl.org/dc/terms/">` +
		descriptions + `</rdf:RDF></x:xmpmeta>`
	switch {
	case img.isJPEG():
		return img.With("\xe1", []byte("http://ns.adobe.com/xap/1.0/\x00"+packet))
	case img.isPNG():
		return img.With("iTXt", []byte("XML:com.adobe.xmp\x00\x00\x00\x00\x00"+packet))
	}
	return img.With("XMP ", []byte(packet))
}

// WithStore adds a manifest store.
func (img Image) WithStore(store []byte) Image { return img.insert(img.frameStore(store)) }

func (img Image) frameStore(store []byte) (framed []byte) {
	switch {
	case img.isPNG():
		return img.frame("caBX", store)
	case !img.isJPEG():
		return img.frame("C2PA", store)
	}
	var sequence uint32
	for part := range slices.Chunk(store[8:], 60000) {
		sequence++
		header := binary.BigEndian.AppendUint32([]byte("JP\x00\x01"), sequence)
		framed = append(framed, img.frame("\xeb", slices.Concat(header, store[:8], part))...)
	}
	return framed
}

package container

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"io"
)

const (
	pngSignature = "\x89PNG\r\n\x1a\n"
	pngFraming   = 4 + 4 + 4 // length, type and checksum
	riffHeader   = 4 + 4 + 4 // "RIFF", length and "WEBP"

	inflaterCost = 32 << 10 // its window, charged so that many tiny texts add up too
)

func (f *File) readPNG() (complete bool) {
	at := len(pngSignature)
	f.Boxes = append(f.Boxes, Box{Name: "PNGh", End: at})
	for len(f.Boxes) < maxBoxes && len(f.Data)-at >= pngFraming {
		size := binary.BigEndian.Uint32(f.Data[at:])
		if int64(size) > int64(len(f.Data)-at-pngFraming) {
			return false
		}
		b := f.chunk(at, at+4, int(size), 4)
		switch body := f.Data[b.Body:b.BodyEnd]; b.Name {
		case "caBX":
			f.addStore(&b)
		case StoreBox:
			b.Name = "" // only a real store may pass for one
		case "eXIf":
			b.Descriptive, f.Texts = true, append(f.Texts, Text{"exif", body})
		case "tEXt", "zTXt", "iTXt":
			b.Descriptive = true
			f.addPNGText(b.Name, body)
		}
		if at, f.Boxes = b.End, append(f.Boxes, b); b.Name == "IEND" {
			return true
		}
	}
	return false
}

// chunk returns the box of a chunk whose header is eight bytes long.
func (f *File) chunk(start, nameAt, size, trailer int) Box {
	body := start + 8
	return Box{Name: string(f.Data[nameAt : nameAt+4]), Start: start, Body: body, BodyEnd: body + size, End: body + size + trailer}
}

func (f *File) addPNGText(kind string, body []byte) {
	key, value, _ := bytes.Cut(body, []byte{0})
	switch {
	case kind == "zTXt" && len(value) >= 1:
		value = f.inflate(value[1:])
	case kind == "iTXt" && len(value) >= 2:
		compressed := value[0] != 0
		_, value, _ = bytes.Cut(value[2:], []byte{0}) // the language
		_, value, _ = bytes.Cut(value, []byte{0})     // the keyword in it
		if compressed {
			value = f.inflate(value)
		}
	}
	if string(key) == "XML:com.adobe.xmp" {
		f.XMP = append(f.XMP, value)
	} else {
		f.Texts = append(f.Texts, Text{string(key), value})
	}
}

// inflate returns as much of the text as is sound and within the limit.
func (f *File) inflate(compressed []byte) (text []byte) {
	if f.inflated += inflaterCost; f.inflated >= maxInflated {
		f.Damaged = true
		return nil
	}
	r, err := zlib.NewReader(bytes.NewReader(compressed))
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(r, int64(maxInflated-f.inflated)))
	}
	f.inflated += len(text)
	f.Damaged = f.Damaged || err != nil || f.inflated >= maxInflated
	return text
}

func (f *File) readWebP() (complete bool) {
	claimed := int64(binary.LittleEndian.Uint32(f.Data[4:])) + 8
	at, end := riffHeader, int(min(claimed, int64(len(f.Data))))
	f.Boxes = append(f.Boxes, Box{Name: "WEBP", End: at})
	for len(f.Boxes) < maxBoxes && end-at >= 8 {
		size := binary.LittleEndian.Uint32(f.Data[at+4:])
		if int64(size) > int64(end-at-8) {
			return false
		}
		b := f.chunk(at, at, int(size), int(size%2))
		b.End = min(b.End, end) // writers differ on padding the last chunk
		switch body := f.Data[b.Body:b.BodyEnd]; b.Name {
		case StoreBox:
			f.addStore(&b)
		case "EXIF":
			b.Descriptive, f.Texts = true, append(f.Texts, Text{"exif", body})
		case "XMP ":
			b.Descriptive, f.XMP = true, append(f.XMP, body)
		}
		at, f.Boxes = b.End, append(f.Boxes, b)
	}
	return int64(at) == claimed
}

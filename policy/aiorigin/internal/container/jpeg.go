package container

import (
	"bytes"
	"encoding/binary"
	"iter"
	"strconv"
)

// JPEG's markers.
const (
	tem   = 0x01
	rst0  = 0xd0
	rst7  = 0xd7
	soi   = 0xd8
	eoi   = 0xd9
	sos   = 0xda
	app1  = 0xe1
	app11 = 0xeb
	app13 = 0xed
	com   = 0xfe
)

const (
	xmpHeader = "http://ns.adobe.com/xap/1.0/\x00"
	// A packet too long for one segment goes on in others, each with a GUID, the
	// whole length and its own offset.
	moreXMPHeader = "http://ns.adobe.com/xmp/extension/\x00"
	moreXMPFields = 32 + 4 + 4
	// An APP11 segment opens with "JP", the number of its box and its own number.
	packetHeader = 2 + 2 + 4
)

// markerNames are the symbols of ISO 10918-1, table B.1.
var markerNames = func() (names [256]string) {
	for i := range 16 {
		n := strconv.Itoa(i)
		names[0xc0+i], names[rst0+i], names[0xe0+i], names[0xf0+i] = "SOF"+n, "RST"+n, "APP"+n, "JPG"+n
	}
	copy(names[soi:], []string{"SOI", "EOI", "SOS", "DQT", "DNL", "DRI", "DHP", "EXP"})
	names[tem], names[0xc4], names[0xc8], names[0xcc], names[com] = "TEM", "DHT", "JPG", "DAC", "COM"
	return names
}()

func (f *File) readJPEG() (complete bool) {
	var instance, moreXMP []byte
	defer func() {
		if moreXMP != nil {
			f.XMP = append(f.XMP, moreXMP)
		}
	}()
	for at, segments := 0, 0; segments < maxBoxes; segments++ {
		b, marker, ok := segment(f.Data, at)
		if !ok {
			return false
		}
		at = b.End
		body := f.Data[b.Body:b.BodyEnd]
		switch {
		case marker == app11 && opensStore(body):
			instance = body[:4]
			b.Body += packetHeader
			f.addStore(&b)
		case marker == app11 && f.continuesStore(b, instance):
			f.Store = append(f.Store, afterBoxHeader(body[packetHeader:])...)
			last := &f.Boxes[len(f.Boxes)-1]
			last.End, last.BodyEnd = b.End, b.End
			continue
		case marker == app1 && bytes.HasPrefix(body, []byte(xmpHeader)):
			f.XMP = append(f.XMP, body[len(xmpHeader):])
		case marker == app1 && bytes.HasPrefix(body, []byte(moreXMPHeader)):
			moreXMP = append(moreXMP, body[min(len(moreXMPHeader)+moreXMPFields, len(body)):]...)
		case marker == app1:
			f.Texts = append(f.Texts, Text{"exif", body})
		case marker == com:
			f.Texts = append(f.Texts, Text{"comment", body})
		}
		if f.Boxes = append(f.Boxes, b); marker == eoi {
			return true
		}
	}
	return false
}

// segment reads the next segment. Like a decoder, it passes over stray bytes.
func segment(data []byte, from int) (b Box, marker byte, ok bool) {
	at := nextMarker(data, from)
	if at == len(data) {
		return b, 0, false
	}
	marker = data[at+1]
	b = Box{Name: markerNames[marker], Start: at, Body: at + 2, End: at + 2}
	b.Descriptive = marker == app1 || marker == app13 || marker == com
	if marker != tem && (marker < rst0 || marker > eoi) {
		if len(data)-at < 4 {
			return b, 0, false
		}
		b.Body, b.End = at+4, at+2+int(binary.BigEndian.Uint16(data[at+2:]))
		if b.End < b.Body || b.End > len(data) {
			return b, 0, false
		}
	}
	if marker == sos {
		b.End = nextMarker(data, b.End)
		for b.End < len(data) && isRestart(data[b.End+1]) {
			b.End = nextMarker(data, b.End+2)
		}
	}
	b.BodyEnd = b.End
	return b, marker, true
}

// nextMarker returns the offset of the next marker, or len(data).
func nextMarker(data []byte, at int) int {
	for {
		i := bytes.IndexByte(data[at:], 0xff)
		if at += i + 1; i < 0 || at == len(data) {
			return len(data)
		}
		if data[at] != 0 && data[at] != 0xff {
			return at - 1
		}
	}
}

func isRestart(marker byte) bool { return rst0 <= marker && marker <= rst7 }

// opensStore reports whether an APP11 segment starts a JUMBF box of C2PA's type.
func opensStore(body []byte) bool {
	if len(body) < packetHeader || string(body[:2]) != "JP" {
		return false
	}
	description := afterBoxHeader(body[packetHeader:])
	return len(description) >= 12 && string(description[4:12]) == "jumdc2pa"
}

// continuesStore reports whether a segment directly follows the store and is more of it.
func (f *File) continuesStore(b Box, instance []byte) bool {
	last, body := f.Boxes[len(f.Boxes)-1], f.Data[b.Body:b.BodyEnd]
	return last.Name == StoreBox && last.End == b.Start && len(body) >= packetHeader && bytes.HasPrefix(body, instance)
}

// afterBoxHeader drops the header of the JUMBF box, which every segment repeats.
func afterBoxHeader(packet []byte) []byte {
	size := 8
	if len(packet) >= 4 && binary.BigEndian.Uint32(packet) == 1 {
		size = 16
	}
	return packet[min(size, len(packet)):]
}

// Restarts yields the file's boxes with each restart interval of a JPEG scan as
// a box of its own, which is how some signers list them.
func (f *File) Restarts() iter.Seq[Box] {
	return func(yield func(Box) bool) {
		for _, b := range f.Boxes {
			if b.Name == markerNames[sos] {
				scan := f.Data[:b.End]
				header := b.Start + 2 + int(binary.BigEndian.Uint16(scan[b.Start+2:]))
				for at := nextMarker(scan, header); at < len(scan); at = nextMarker(scan, at+2) {
					if !yield(Box{Name: b.Name, Start: b.Start, End: at}) {
						return
					}
					b = Box{Name: markerNames[scan[at+1]], Start: at, End: len(scan)}
				}
			}
			if !yield(b) {
				return
			}
		}
	}
}

package container_test

import (
	"bytes"
	"encoding/xml"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ailens/ailens/internal/specimen"
	"github.com/ailens/ailens/policy/aiorigin/internal/container"
)

var (
	formats    = map[string]specimen.Image{"JPEG": specimen.JPEG(8), "PNG": specimen.PNG(8), "WebP": specimen.WebP(8)}
	sourceType = xml.Name{Space: "http://iptc.org/std/Iptc4xmpExt/2008-02-29/", Local: "DigitalSourceType"}
)

func store(size int) []byte {
	return append([]byte("\x00\x00\x00\x00jumb\x00\x00\x00\x1ejumdc2pa"), bytes.Repeat([]byte{0xff, 1, 2}, size/3)...)
}

func parse(t *testing.T, data []byte) *container.File {
	t.Helper()
	f, err := container.Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestParse(t *testing.T) {
	for name, img := range formats {
		t.Run(name, func(t *testing.T) {
			want := store(150_001) // three JPEG segments
			data := img.WithText("exif", "a duck").WithXMP(`<rdf:Description ext:DigitalSourceType="x"/>`).WithStore(want)
			f := parse(t, data)
			if f.Damaged || f.Stores != 1 || !bytes.Equal(f.Store, want) {
				t.Errorf("damaged %v, %d stores, the first of %d bytes", f.Damaged, f.Stores, len(f.Store))
			}
			if len(f.Texts) != 1 || !bytes.HasSuffix(f.Texts[0].Value, []byte("a duck")) || len(f.Property(sourceType)) != 1 {
				t.Errorf("texts %q, XMP %q", f.Texts, f.XMP)
			}
			if f := parse(t, data[:len(data)-3]); !f.Damaged {
				t.Error("a cut file is not damaged")
			}
			if f := parse(t, data.WithStore(want)); f.Stores != 2 {
				t.Errorf("counted %d of two stores", f.Stores)
			}
			if f := parse(t, append(data, "more"...)); f.Damaged || f.Boxes[len(f.Boxes)-1].Name != container.AfterBox {
				t.Errorf("trailing data: damaged %v, boxes %v", f.Damaged, f.Boxes)
			}
		})
	}
	if _, err := container.Parse([]byte("GIF89a")); !errors.Is(err, container.ErrFormat) {
		t.Errorf("a GIF gave %v", err)
	}
}

func TestProperty(t *testing.T) {
	for description, want := range map[string][]string{
		`<rdf:Description ext:DigitalSourceType = ' a '/>`:                                                       {"a"},
		"<ext:DigitalSourceType>\r\n a\r\n</ext:DigitalSourceType><ext:Event>b</ext:Event>":                      {"a"},
		`<ext:DigitalSourceType rdf:resource="a"/><ext:Event rdf:resource="b"/>`:                                 {"a"},
		`<ext:DigitalSourceType><rdf:Bag><rdf:li>a</rdf:li><rdf:li>b</rdf:li></rdf:Bag></ext:DigitalSourceType>`: {"a", "b"},
		`<rdf:Description dcterms:DigitalSourceType="a">DigitalSourceType</rdf:Description>`:                     nil,
		`<!-- <ext:DigitalSourceType>a</ext:DigitalSourceType> -->`:                                              nil,
	} {
		if diff := cmp.Diff(want, parse(t, formats["PNG"].WithXMP(description)).Property(sourceType)); diff != "" {
			t.Errorf("%s:\n%s", description, diff)
		}
	}
}

func TestABadByteInXMP(t *testing.T) {
	for rights, damaged := range map[string]bool{"\xa9 Me": false, "Me\x00": false, "a < b": true} {
		f := parse(t, formats["PNG"].WithXMP("<dcterms:rights>"+rights+`</dcterms:rights><rdf:Description ext:DigitalSourceType="a"/>`))
		if values := f.Property(sourceType); f.Damaged != damaged || !damaged && len(values) != 1 {
			t.Errorf("%q: values %q, damaged %v", rights, values, f.Damaged)
		}
	}
}

const restarts = "\xff\xd8\xff\xda\x00\x04\xff\xd1a\xff\x00\xff\xd0b\xff\xd1c\xff\xd9"

func TestRestarts(t *testing.T) {
	var got []string
	for b := range parse(t, []byte(restarts)).Restarts() {
		got = append(got, b.Name+" "+restarts[b.Start+2:b.End])
	}
	if diff := cmp.Diff([]string{"SOI ", "SOS \x00\x04\xff\xd1a\xff\x00", "RST0 b", "RST1 c", "EOI "}, got); diff != "" {
		t.Error(diff)
	}
}

func TestLimits(t *testing.T) {
	tiny := formats["PNG"].WithText("k", "v")
	chunk := tiny[33 : 33+len(tiny)-len(formats["PNG"])]
	for name, data := range map[string][]byte{
		"a text that inflates to 64 MiB": formats["PNG"].WithText("k", strings.Repeat("a", 64<<20)),
		"many compressed texts":          slices.Concat(tiny[:33], bytes.Repeat(chunk, 10_000), tiny[33:]),
		"a million segments":             slices.Concat([]byte("\xff\xd8"), bytes.Repeat([]byte("\xff\x01"), 1<<20), []byte("\xff\xd9")),
	} {
		if f := survive(t, data); !f.Damaged {
			t.Errorf("%s: what was left unread is not reported", name)
		}
	}
}

// survive checks what must hold for any bytes at all.
func survive(t *testing.T, data []byte) *container.File {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f, err := container.Parse(data)
	if err != nil {
		return nil
	}
	f.Property(sourceType)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > 32<<20+256*uint64(len(data)) {
		t.Errorf("allocated %d bytes for a file of %d", used, len(data))
	}
	at := 0
	for b := range f.Restarts() {
		if b.Start < at || b.End <= b.Start || b.Descriptive && (b.Body < b.Start || b.BodyEnd > b.End) {
			t.Fatalf("box %+v after offset %d", b, at)
		}
		at = b.End
	}
	if at != len(data) {
		t.Errorf("the boxes end at %d of %d", at, len(data))
	}
	return f
}

func fuzz(f *testing.F, img specimen.Image, magic int, more ...specimen.Image) {
	described := img.WithText("parameters", "Steps: 1").WithXMP(`<ext:DigitalSourceType rdf:resource="a">b</ext:DigitalSourceType>`)
	for _, seed := range append(more, img, described, described.WithStore(store(9)), img.WithStore(store(9)).WithStore(store(3))) {
		f.Add([]byte(seed[magic:]))
	}
	// The signature is fixed, so that no time goes to files of no format.
	f.Fuzz(func(t *testing.T, rest []byte) { survive(t, slices.Concat(img[:magic], rest)) })
}

func FuzzJPEG(f *testing.F) {
	img := formats["JPEG"]
	fuzz(f, img, 3, specimen.Image(restarts),
		img.With("\xeb", []byte("JP\x00\x01\x00\x00\x00\x02\x00\x00\x00\x01jumb12345678more")).WithStore(store(9)),
		img.With("\xe1", []byte("http://ns.adobe.com/xmp/extension/\x00"+strings.Repeat("0", 40)+"<DigitalSourceType/>")))
}

func FuzzPNG(f *testing.F) {
	img := formats["PNG"]
	fuzz(f, img, 8, img.With("tEXt", []byte("a\x00b")).With("eXIf", []byte("MM")).With("iTXt", []byte("a\x00\x01\x00\x00\x00x")))
}

func FuzzWebP(f *testing.F) { fuzz(f, formats["WebP"], 4) }

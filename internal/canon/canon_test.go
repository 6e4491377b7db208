package canon_test

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/internal/testenv"
)

func format(t *testing.T, text string) string {
	t.Helper()
	out, err := canon.Format([]byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return string(out)
}

func TestFormat(t *testing.T) {
	for in, want := range map[string]string{
		`{ "b" : [ ] , "a" : { } }`:        `{"a":{},"b":[]}`,
		`"\u00e9\/<\u2028\u001F"`:          "\"é/<\u2028\\u001f\"",
		`{"\ufb33":1,"\ud83d\ude00":2}`:    "{\"😀\":2,\"\ufb33\":1}",
		`[-0,0.0,0e99999999999,1.0,10e-1]`: `[0,0,0,1,1]`,
		`[1e20,1e21,1e-6,1e-7,-12.50E1]`:   `[100000000000000000000,1e+21,0.000001,1e-7,-125]`,
		`1000000000000000000000`:           `1e+21`,
		`1152921504606846977`:              `1152921504606846977`,
		`1.152921504606846976e18`:          `1152921504606846976`,
		`1.23456789012345678901234e23`:     `123456789012345678901234`,
		`0.10000000000000000001`:           `0.10000000000000000001`,
	} {
		if got := format(t, in); got != want {
			t.Errorf("%s: got %s, want %s", in, got, want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, c := range []struct{ in, pointer, says string }{
		{`{"a":[{"q":1,"\u0071":2}]}`, "/a/0/q", "twice"},
		{`{"keep":["jan","feb"`, "/keep", "incomplete"},
		{``, "", "incomplete"},
		{`{} {}`, "", "more text"},
		{`{"n":1e400}`, "/n", "range"},
		{`{"n":-1e-400}`, "/n", "range"},
		{`1e99999999999999999999`, "", "range"},
		{"0." + strings.Repeat("1", 1001), "", "digits"},
		{`["\ud800"]`, "/0", "surrogate"},
		{"[\"\xff\"]", "/0", "UTF-8"},
		{`[[[[1]]]]`, "/0/0/0", "deeply"},
		{"{\n  \"a\": 1,\n}", "", "line 2"},
	} {
		_, err := canon.Parse([]byte(c.in), 3)
		got, ok := errors.AsType[*canon.Error](err)
		if !ok || got.Pointer != c.pointer || !strings.Contains(got.Error(), c.says) {
			t.Errorf("%.40s: got %#v (%v), want %q at %q", c.in, got, err, c.says, c.pointer)
		}
	}
}

// Every spelling of a number has the same form, and that form has its value.
func TestNumbersKeepTheirValue(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		var digits strings.Builder
		digits.WriteString(strconv.Itoa(1 + random.IntN(9)))
		for range random.IntN(30) {
			digits.WriteString(strconv.Itoa(random.IntN(10)))
		}
		exponent := random.IntN(80) - 50
		one := fmt.Sprintf("%se%d", digits.String(), exponent)
		other := fmt.Sprintf("0.00%s00E%+d", digits.String(), exponent+digits.Len()+2)
		got := format(t, one)
		want, _ := new(big.Rat).SetString(one)
		if value, _ := new(big.Rat).SetString(got); value.Cmp(want) != 0 {
			t.Fatalf("%s became %s", one, got)
		}
		if format(t, other) != got || format(t, got) != got {
			t.Fatalf("%s, %s and %s have different forms", one, other, got)
		}
	}
}

// A number that is taken as it is written must be what the long way gives.
func TestPlainNumbers(t *testing.T) {
	for _, whole := range []string{"0", "-0", "7", "-10", "12345678901234", "123456789012345678901"} {
		for _, fraction := range []string{"", ".0", ".5", ".50", ".000001", ".0000001", ".0000010", ".1234567890123456789"} {
			if got, want := format(t, whole+fraction), format(t, whole+fraction+"e0"); got != want {
				t.Errorf("%s%s: got %s, want %s", whole, fraction, got, want)
			}
		}
	}
}

func TestRFC8785Vectors(t *testing.T) {
	for _, name := range []string{"arrays", "french", "structures", "unicode", "values", "weird"} {
		want := string(testenv.Read(t, "jcs/output/"+name+".json"))
		want = strings.Replace(want, "333333333.3333333,", "333333333.33333329,", 1) // the RFC rounds it
		if got := format(t, string(testenv.Read(t, "jcs/input/"+name+".json"))); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
	lines := strings.Fields(string(testenv.Read(t, "jcs/es6-numbers-10k.txt")))
	if len(lines) != 10000 {
		t.Fatalf("read %d numbers", len(lines))
	}
	for _, line := range lines {
		hex, want, _ := strings.Cut(line, ",")
		bits, _ := strconv.ParseUint(hex, 16, 64)
		if got := format(t, strconv.FormatFloat(math.Float64frombits(bits), 'E', -1, 64)); got != want {
			t.Errorf("%s: got %s, want %s", hex, got, want)
		}
	}
}

func TestSumSeparatesParts(t *testing.T) {
	if canon.Sum("p", []byte("ab"), []byte("c")) == canon.Sum("p", []byte("a"), []byte("bc")) {
		t.Error("moving a byte between parts kept the sum")
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"a":[1.50,"\u00e9",null,true],"b":1e21}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		input := bytes.Clone(data)
		v, err := canon.Parse(data, 64)
		if !bytes.Equal(input, data) {
			t.Fatal("the input was changed")
		}
		if err != nil {
			return
		}
		again, err := canon.Parse(canon.Append(nil, v), 64)
		if !json.Valid(data) || err != nil || !cmp.Equal(v, again) {
			t.Fatalf("%q did not survive: %v", data, err)
		}
	})
}

func TestStringsAreQuotedAsByTheStandardLibrary(t *testing.T) {
	pieces := []string{"é", "\u2028", "\U0001F600", "\ufffd", `"\`, "\n\n"}
	for b := range 256 {
		pieces = append(pieces, string([]byte{byte(b)}))
	}
	for _, filler := range []string{"a", " ", "¢"} {
		for _, piece := range pieces {
			for at := range 42 {
				text := strings.Repeat(filler, at) + piece + strings.Repeat(filler, 41-at)
				want, _ := jsontext.AppendQuote([]byte("x"), text)
				if got := canon.AppendString([]byte("x"), text); !bytes.Equal(got, want) {
					t.Fatalf("%q is written as %s", text, got)
				}
			}
		}
	}
}

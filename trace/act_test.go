package trace

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/ailens/ailens/internal/canon"
)

// A field that is declared out of order, or omitted by other rules, fails here.
func TestDataIsCanonicalInOnePass(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, kind := range []any{Proposal{}, Admission{}, Decision{}, Request{}, Job{}} {
		for range 300 {
			data := reflect.New(reflect.TypeOf(kind)).Elem()
			fill(t, random, data)
			got, err := marshalData(data.Interface())
			want, _ := canon.Marshal(data.Interface())
			if err != nil || !bytes.Equal(got, want) {
				t.Fatalf("%T is written as\n%s, not\n%s: %v", kind, got, want, err)
			}
		}
	}
}

func fill(t *testing.T, random *rand.Rand, v reflect.Value) {
	pick := func(values ...any) { v.Set(reflect.ValueOf(values[random.IntN(len(values))])) }
	switch v.Interface().(type) {
	case string:
		pick("", "plain", `<"\/>&`, "\x00\b\t\n\x1f\x7f", "é\u2028\U0001F600", "a\xff\xed\xa0\x80")
	case int:
		pick(0, 1, -7, random.Int())
	case bool:
		pick(false, true)
	case time.Time:
		pick(time.Time{}, time.Unix(1e9, 0).UTC(), time.Unix(1e9, 1500).In(time.FixedZone("", 3600)))
	case []string, []Quorum:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2).Slice(0, random.IntN(3)))
		for i := range v.Len() {
			fill(t, random, v.Index(i))
		}
	default:
		if v.Kind() != reflect.Struct {
			t.Fatalf("no values for %v", v.Type())
		}
		for _, field := range v.Fields() {
			fill(t, random, field)
		}
	}
}

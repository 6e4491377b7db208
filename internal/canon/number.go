package canon

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// maxDigits holds the exact expansion of any double, and keeps arithmetic on
// an exact number cheap.
const maxDigits = 1000

var (
	errRange  = errors.New("the number is outside the range of a double")
	errDigits = fmt.Errorf("the number has more than %d significant digits", maxDigits)
)

// number returns the canonical spelling of a valid JSON number.
func number(text string) (json.Number, error) {
	if len(text) <= 21 && plain(text) {
		return json.Number(text), nil
	}
	unsigned, negative := strings.CutPrefix(text, "-")
	digits, point := decimal(unsigned)
	if digits == "" {
		return "0", nil
	}
	if len(digits) > maxDigits {
		return "", errDigits
	}
	nearest, _ := strconv.ParseFloat("0."+digits+"e"+strconv.Itoa(point), 64)
	if nearest == 0 || math.IsInf(nearest, 0) {
		return "", errRange
	}
	out := layout(digits, point, nearest)
	if negative {
		out = "-" + out
	}
	return json.Number(out), nil
}

// plain reports whether a short number is canonical as it is written: it has no
// exponent, needs none, and has no zero to drop.
func plain(text string) bool {
	point := -1
	for i, b := range []byte(text) {
		switch b {
		case 'e', 'E':
			return false
		case '.':
			point = i
		}
	}
	if point < 0 {
		return text != "-0"
	}
	return !strings.HasSuffix(text, "0") && !strings.HasPrefix(text[point-1:], "0.000000")
}

// decimal splits an unsigned number into 0.digits × 10^point, with no zero at
// either end of digits.
func decimal(text string) (digits string, point int) {
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		exponent, _ := strconv.ParseInt(text[i+1:], 10, 31) // saturates, far out of range
		text, point = text[:i], int(exponent)
	}
	whole, fraction, _ := strings.Cut(text, ".")
	digits = strings.TrimLeft(whole+fraction, "0")
	return strings.TrimRight(digits, "0"), point + len(digits) - len(fraction)
}

// layout places the point as ECMAScript does. A large integer that a double
// would round is written out in full, so that readers keep it an integer.
func layout(digits string, point int, nearest float64) string {
	switch {
	case len(digits) <= point && (point <= 21 || rounds(digits, nearest)):
		return digits + strings.Repeat("0", point-len(digits))
	case 0 < point && point <= 21:
		return digits[:point] + "." + digits[point:]
	case -6 < point && point <= 0:
		return "0." + strings.Repeat("0", -point) + digits
	}
	return fmt.Sprintf("%se%+d", strings.TrimSuffix(digits[:1]+"."+digits[1:], "."), point-1)
}

func rounds(digits string, nearest float64) bool {
	shortest, _ := decimal(strconv.FormatFloat(nearest, 'e', -1, 64))
	return shortest != digits
}

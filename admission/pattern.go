package admission

import (
	"regexp"
	"strings"

	"github.com/dlclark/regexp2/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A pattern matches as ECMAScript does, which is what JSON Schema asks for. It
// uses Go's linear-time engine wherever that gives the same answer.
type pattern struct {
	schema       *schema
	source       string
	linear       *regexp.Regexp  // nil for lookaround and backreferences
	backtracking *regexp2.Regexp // nil if linear always agrees with it
}

func (s *schema) compilePattern(source string) (jsonschema.Regexp, error) {
	p := &pattern{schema: s, source: source}
	p.linear, _ = regexp.Compile(source)
	if p.linear != nil && !dependsOnSpace.MatchString(source) {
		return p, nil
	}
	re, err := regexp2.Compile(source, regexp2.ECMAScript|regexp2.Unicode)
	switch {
	case err == nil:
		re.MatchTimeout = s.limits.Timeout
		p.backtracking, s.timed = re, true
	case p.linear == nil:
		return nil, err
	}
	return p, nil
}

// The engines differ in what "." and "\s" make of some white space.
var dependsOnSpace = regexp.MustCompile(`\.|\\[sS]`)

const disputedSpace = "\v\r\u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"

func (p *pattern) String() string { return p.source }

func (p *pattern) MatchString(text string) bool {
	if p.backtracking == nil || p.linear != nil && !strings.ContainsAny(text, disputedSpace) {
		return p.linear.MatchString(text)
	}
	p.schema.tick()
	matched, err := p.backtracking.MatchString(text)
	if err != nil {
		panic(p.schema.tooSlow())
	}
	return matched
}

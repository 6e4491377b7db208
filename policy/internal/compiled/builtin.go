package compiled

import (
	"errors"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/ir"
	"github.com/open-policy-agent/opa/v1/topdown"
)

// comparisons cannot fail, since Rego orders values of all types.
var comparisons = map[string]func(order int) bool{
	"equal": func(order int) bool { return order == 0 },
	"neq":   func(order int) bool { return order != 0 },
	"lt":    func(order int) bool { return order < 0 },
	"lte":   func(order int) bool { return order <= 0 },
	"gt":    func(order int) bool { return order > 0 },
	"gte":   func(order int) bool { return order >= 0 },
}

// quick are the common built-ins that never go through a collection. The clock is
// read after every call of any other.
var quick = append([]string{"startswith", "endswith", "plus"}, typeTests...)

// typeTests look only at the type of their operand.
var typeTests = []string{"is_string", "is_number", "is_boolean", "is_null", "is_array", "is_set", "is_object", "type_name"}

// callBuiltin compiles a call of one of OPA's built-ins.
func (b *block) callBuiltin(stmt *ir.CallStmt) *operand {
	name, args := stmt.Func, stmt.Args
	values := b.getters(args)
	if holds := comparisons[name]; holds != nil {
		x, y := compared(b.operand(args[0]), b.operand(args[1]))
		return b.compute(func(r *run) *ast.Term { return boolean(holds(x(r).Value.Compare(y(r).Value))) })
	}
	b.function.calls = true
	switch name {
	case ast.NowNanos.Name:
		return b.compute(func(r *run) *ast.Term { return ast.InternedTerm(r.now.UnixNano()) })
	case ast.WalkBuiltin.Name:
		return b.walk(stmt)
	}
	if slices.Contains(typeTests, name) {
		values[0] = b.operand(args[0]).kind()
	}
	call := builtinCall(name, values)
	if name == ast.ObjectGet.Name {
		object := b.operand(args[0]).input
		if key, named := b.operand(args[1]).name(); named && object != nil {
			return b.memberOr(object, key, b.operand(args[2]), call)
		}
	}
	if shortcut := b.shortcut(name, args); shortcut != nil {
		return b.compute(func(r *run) *ast.Term {
			if result := shortcut(r); result != nil {
				return result
			}
			return call(r)
		})
	}
	return b.compute(call)
}

// shortcut returns a way to the result of a call that needs no conversion or no
// search, or nil. The way in turn gives nil for operands that it does not suit.
func (b *block) shortcut(name string, args []ir.Operand) getter {
	if len(args) == 0 {
		return nil
	}
	first := b.operand(args[0])
	switch {
	case name == ast.Count.Name && first.input != nil:
		return func(r *run) *ast.Term {
			if list := first.input.part(r).list; list != nil {
				return ast.InternedTerm(len(list))
			}
			return nil
		}
	case name == ast.Count.Name:
		return func(r *run) *ast.Term {
			if collection, ok := first.get(r).Value.(sized); ok {
				return ast.InternedTerm(collection.Len())
			}
			return nil
		}
	case name == ast.Member.Name:
		if set := b.setOf(b.operand(args[1])); set != nil {
			return func(r *run) *ast.Term { return boolean(set.Contains(first.get(r))) }
		}
	}
	return nil
}

// memberOr compiles object.get on the input. Its result is a part too, so a list that
// is only counted or looped over is not converted.
func (b *block) memberOr(object *inputRef, key ast.String, otherwise *operand, call getter) *operand {
	if otherwise.rebuilt { // the interpreter builds it in any case, which may fail
		otherwise = b.compute(otherwise.get)
	}
	member, choice := object.member(key), next(&b.choices)
	b.add(func(r *run) flow {
		switch {
		case object.part(r).object == nil:
			r.chosen[choice] = r.partOf(call(r))
		case member.part(r).found:
			r.chosen[choice] = member.part(r)
		default:
			r.chosen[choice] = r.partOf(otherwise.get(r))
		}
		return proceedIf(r.chosen[choice].found)
	})
	once := b.depth == 0 && len(b.function.params) == 0
	result := (&inputRef{path: member.path, steady: once, part: func(r *run) *part { return r.chosen[choice] }}).operand()
	result.depth = b.depth
	return result
}

// walk compiles a call of the built-in of that name. The plan goes through a list of all
// that it yields, which is never made.
func (b *block) walk(call *ir.CallStmt) *operand {
	builtin, value := topdown.GetBuiltin(call.Func), b.compute(b.operand(call.Args[0]).get).get
	var pattern []*ast.Term
	if b.pathless[b.placeOf(call)] { // it then makes no paths, and yields one pair that it keeps changing
		pattern = append(pattern, ast.ArrayTerm(ast.VarTerm(ast.WildcardPrefix), ast.VarTerm("value")))
	}
	return &operand{stream: func(r *run, visit func(row) bool) {
		_ = builtin(r.builtins, append([]*ast.Term{value(r)}, pattern...), func(pair *ast.Term) error {
			if !visit(row{member: pair}) {
				return errEnough // the only error that it returns
			}
			return nil
		})
	}}
}

var errEnough = errors.New("the loop has ended")

func builtinCall(name string, values []getter) getter {
	declared, builtin := ast.BuiltinMap[name], topdown.GetBuiltin(name)
	if builtin == nil || declared.Nondeterministic || declared.Relation || declared.Decl.Result() == nil {
		refuse("the built-in %s", name)
	}
	watch := (*run).poll
	if slices.Contains(quick, name) {
		watch = (*run).tick
	}
	// Other built-ins only pass on the numbers inside a collection, or count.
	parses := strings.Contains(name, "unmarshal") || strings.Contains(name, "decode") || strings.Contains(name, "parse")
	return func(r *run) *ast.Term {
		r.operands, r.output = r.operands[:0], nil
		for _, value := range values {
			r.operands = append(r.operands, value(r))
		}
		if err := builtin(r.builtins, r.operands, r.receive); err != nil {
			panic(err)
		}
		if watch(r); r.output == nil {
			return nil
		}
		if _, number := r.output.Value.(ast.Number); (number || parses) && !tidy(r.output.Value) {
			panic(errUntidy)
		}
		return r.output
	}
}

// setOf returns a constant set, or the items of a constant array as one, or nil.
func (c *compiler) setOf(o *operand) ast.Set {
	if o.constant == nil {
		return nil
	}
	if set, ok := o.constant.Value.(ast.Set); ok {
		return set
	}
	array, ok := o.constant.Value.(*ast.Array)
	if ok && c.sets[array] == nil {
		c.sets[array] = ast.NewSet()
		array.Foreach(c.sets[array].Add)
	}
	return c.sets[array]
}

var yes, no = ast.BooleanTerm(true), ast.BooleanTerm(false)

func boolean(holds bool) *ast.Term {
	if holds {
		return yes
	}
	return no
}

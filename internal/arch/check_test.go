package arch_test

import (
	"fmt"
	"go/token"
	"go/types"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

func short(path string) string { return strings.TrimPrefix(path, module) }

func under(path string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return path == root || strings.HasPrefix(path, root+"/") })
}

func layerOf(path string) (root string, ok bool) {
	for candidate := range layers {
		if under(path, candidate) && len(candidate) > len(root) {
			root = candidate
		}
	}
	return root, root != ""
}

// reached returns all that a package links, itself aside.
func reached(p *packages.Package) map[string]*packages.Package {
	all := map[string]*packages.Package{}
	packages.Visit(slices.Collect(maps.Values(p.Imports)), nil, func(dep *packages.Package) { all[short(dep.PkgPath)] = dep })
	return all
}

type checker struct {
	mayCall  []string
	findings []string
}

func (c *checker) found(format string, args ...any) {
	c.findings = append(c.findings, fmt.Sprintf(format, args...))
}

// check returns every way in which the module's packages break the rules.
func check(pkgs []*packages.Package, mayCall []string) []string {
	c := checker{mayCall: mayCall}
	if len(pkgs) == 0 {
		c.found("no package was loaded")
	}
	lensSide := map[string]*packages.Package{}
	var runtimeTypes []types.Type
	for _, p := range pkgs {
		path := short(p.PkgPath)
		for _, err := range p.Errors {
			c.found("%s does not compile: %v", path, err)
		}
		c.imports(p)
		c.api(p)
		if under(path, "lens") {
			lensSide[path] = p
			maps.Copy(lensSide, reached(p))
		}
		for _, name := range p.Types.Scope().Names() {
			if t, ok := p.Types.Scope().Lookup(name).(*types.TypeName); ok && t.Exported() && under(path, runtimes...) {
				runtimeTypes = append(runtimeTypes, t.Type())
			}
		}
	}
	// Whatever lens links of this module counts as lens, or it could call through it.
	used := map[string]bool{}
	for path, p := range lensSide {
		if strings.HasPrefix(p.PkgPath, module) && !under(path, runtimes...) {
			c.calls(p, runtimeTypes, used)
		}
	}
	for _, symbol := range mayCall {
		if !used[symbol] {
			c.found("%s is listed, but does not exist or lens no longer calls it", symbol)
		}
	}
	slices.Sort(c.findings)
	return slices.Compact(c.findings)
}

func (c *checker) imports(p *packages.Package) {
	path := short(p.PkgPath)
	root, ok := layerOf(path)
	if !ok {
		c.found("%s has no rule", path)
	}
	rule := layers[root]
	tree, _, _ := strings.Cut(root, "/")
	for imported := range p.Imports {
		first, _, _ := strings.Cut(imported, "/")
		standard := !strings.Contains(first, ".")
		if imported = short(imported); rule.imports != nil && !standard && !under(imported, tree) &&
			!slices.Contains(helpers, imported) && !slices.Contains(rule.imports, imported) {
			c.found("%s imports %s, which is not on its list", path, imported)
		}
		for _, b := range rule.direct {
			if under(imported, b.paths...) {
				c.found("%s imports %s: %s", path, imported, b.why)
			}
		}
	}
	for dep := range reached(p) {
		for _, b := range rule.reach {
			if i := slices.IndexFunc(b.paths, func(banned string) bool { return under(dep, banned) }); i >= 0 {
				c.found("%s links %s: %s", path, b.paths[i], b.why)
			}
		}
	}
}

func (c *checker) calls(p *packages.Package, runtimeTypes []types.Type, used map[string]bool) {
	for ident, object := range p.TypesInfo.Uses {
		f, ok := object.(*types.Func)
		if !ok || f.Pkg() == nil || !strings.HasPrefix(f.Pkg().Path(), module) {
			continue
		}
		if f.Pkg() == p.Types && slices.Contains(lentApprovers, strings.TrimSuffix(symbolOf(f), "."+f.Name())) {
			continue
		}
		for _, callee := range callees(f, runtimeTypes) {
			if symbol := symbolOf(callee); slices.Contains(c.mayCall, symbol) {
				used[symbol] = true
			} else {
				c.found("%s/%s uses %s", short(p.PkgPath), filepath.Base(p.Fset.File(ident.Pos()).Name()), symbol)
			}
		}
	}
}

// callees returns the runtimes' functions that a use of f may call: f itself, or
// for a method of a local interface, those of the types that would fit it.
func callees(f *types.Func, runtimeTypes []types.Type) (list []*types.Func) {
	if under(short(f.Pkg().Path()), runtimes...) {
		return []*types.Func{f}
	}
	if receiver := f.Signature().Recv(); receiver != nil && types.IsInterface(receiver.Type()) {
		for _, t := range runtimeTypes {
			method, _, _ := types.LookupFieldOrMethod(t, true, f.Pkg(), f.Name())
			if method, ok := method.(*types.Func); ok && types.Identical(method.Type(), f.Type()) {
				list = append(list, method)
			}
		}
	}
	return list
}

func symbolOf(f *types.Func) string {
	name := f.Name()
	if receiver := f.Signature().Recv(); receiver != nil {
		owner := receiver.Type()
		if pointer, ok := owner.(*types.Pointer); ok {
			owner = pointer.Elem()
		}
		if named, ok := types.Unalias(owner).(*types.Named); ok {
			name = named.Obj().Name() + "." + name
		}
	}
	return short(f.Pkg().Path()) + "." + name
}

// api keeps other modules' types out of what users see, adapters aside.
func (c *checker) api(p *packages.Package) {
	path := short(p.PkgPath)
	if p.Name == "main" || slices.Contains(strings.Split(path, "/"), "internal") || under(path, adapters...) {
		return
	}
	for _, object := range p.TypesInfo.Defs {
		if object == nil || !exported(object) {
			continue
		}
		types.TypeString(object.Type(), func(from *types.Package) string {
			if first, _, _ := strings.Cut(from.Path(), "/"); strings.Contains(first, ".") && !strings.HasPrefix(from.Path(), module) {
				c.found("%s.%s exposes a type of %s", path, object.Name(), from.Path())
			}
			return ""
		})
	}
}

func exported(object types.Object) bool {
	if f, ok := object.(*types.Func); ok && f.Signature().Recv() != nil {
		parts := strings.Split(symbolOf(f), ".")
		return f.Exported() && token.IsExported(parts[len(parts)-2])
	}
	field, ok := object.(*types.Var)
	return object.Exported() && (ok && field.IsField() || object.Parent() == object.Pkg().Scope())
}

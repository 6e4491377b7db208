package arch_test

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/ailens/ailens/internal/testenv"
)

// load loads the module with some files added.
func load(t *testing.T, planted map[string]string) []*packages.Package {
	t.Helper()
	root := testenv.Root(t)
	overlay := map[string][]byte{}
	for name, text := range planted {
		overlay[filepath.Join(root, name)] = []byte(strings.ReplaceAll(text, "~/", module))
	}
	pkgs, err := packages.Load(&packages.Config{
		Mode: packages.NeedName | packages.NeedImports | packages.NeedTypes | packages.NeedTypesInfo | packages.NeedSyntax,
		Dir:  root, Overlay: overlay,
	}, "./...")
	if err != nil {
		t.Fatal(err)
	}
	return pkgs
}

func TestArchitecture(t *testing.T) {
	t.Parallel()
	for _, finding := range check(load(t, nil), lensMayCall) {
		t.Error(finding)
	}
}

// Each rule must be able to fail.
func TestPlantedViolationsAreFound(t *testing.T) {
	t.Parallel()
	const lens = "package lens\n"
	const host = lens + `import "~/authority"` + "\n"
	planted := map[string]string{}
	var want []string
	for _, p := range []struct{ file, text, finding string }{
		{"lens/a.go", lens + `import _ "github.com/santhosh-tekuri/jsonschema/v6"`, "lens imports github.com/santhosh-tekuri/jsonschema/v6"},
		{"lens/b.go", lens + `import _ "` + opa + `/v1/ast"`, "lens imports " + opa},
		{"lens/c.go", lens + `import _ "crypto/ed25519"`, "lens imports crypto/ed25519"},
		{"lens/d.go", lens + `import _ "database/sql"`, "lens imports database/sql"},
		{"lens/e.go", lens + `import _ "reflect"`, "lens imports reflect"},
		{"lens/compile.go", lens + `import "~/policy"; var _, _ = policy.Compile("")`, "lens/compile.go uses policy.Compile"},
		{"lens/bounds.go", lens + `import "~/retrieval"; var _ = (*retrieval.Index).Document`, "lens/bounds.go uses retrieval.Index.Document"},
		{"lens/assistant/a.go", `package assistant; import "~/authority"; var _ = (*authority.Authority).Start`, "lens/assistant/a.go uses authority.Authority.Start"},
		{"retrieval/a.go", `package retrieval; import _ "~/admission"`, "retrieval links admission"},
		{"lens/mint.go", host + `var _ = (*authority.Authority).Grant`, "lens/mint.go uses authority.Authority.Grant"},
		{"lens/direct.go", host + `func _(a *authority.Authority) { a.Start(nil, "", authority.Effect{}) }`, "lens/direct.go uses authority.Authority.Start"},
		{"lens/value.go", host + `func _(a *authority.Authority) any { return a.Lease }`, "lens/value.go uses authority.Authority.Lease"},
		{"lens/match.go", lens + `import other "~/authority"; var _ = (*other.Authority).Dispatch`, "lens/match.go uses authority.Authority.Dispatch"},
		{"lens/store.go", host + `func _(s authority.Store) { s.Update(nil, nil) }`, "lens/store.go uses authority.Store.Update"},
		{"lens/embed.go", host + `func _(j struct{ *authority.Job }) { j.Finish(nil, nil, nil) }`, "lens/embed.go uses authority.Job.Finish"},
		{"lens/local.go", lens + `import "context"; func _(l interface{ Release(context.Context) error }) { l.Release(nil) }`, "lens/local.go uses authority.Lease.Release"},
		{"lens/assistant/b.go", `package assistant; import "~/lens/console"; var _ = console.Approver.Approve`, "lens/assistant/b.go uses authority/issuer.Issuer.Approve"},
		{"lens/detour.go", lens + `import _ "~/internal/detour"`, "lens links authority/issuer"},
		{"internal/detour/a.go", `package detour; import _ "~/authority/issuer"`, "internal/detour has no rule"},
		{"internal/detour/b.go", `package detour; import "~/authority"; var Start = (*authority.Authority).Start`, "internal/detour/b.go uses authority.Authority.Start"},
		{"internal/detour/c.go", `package detour; import _ "~/authority/sqlite"`, "lens links " + driver},
		{"admission/a.go", `package admission; import _ "~/authority"`, "admission links authority"},
		{"admission/b.go", `package admission; import "github.com/santhosh-tekuri/jsonschema/v6"; func Raw() *jsonschema.Schema { return nil }`, "admission.Raw exposes"},
		{"admission/c.go", `package admission; import _ "` + opa + `/v1/ast"`, "admission links " + opa},
		{"policy/a.go", `package policy; import _ "~/admission"`, "policy links admission"},
		{"authority/coordinator/a.go", `package coordinator; import _ "~/policy"`, "authority/coordinator links policy"},
		{"authority/coordinator/b.go", `package coordinator; import _ "~/authority/issuer"`, "authority/coordinator links authority/issuer"},
		{"trace/sub/a.go", `package sub; import _ "~/authority"`, "trace/sub links authority"},
	} {
		planted[p.file], want = p.text, append(want, p.finding)
	}
	findings := check(load(t, planted), append(lensMayCall, "authority.Gone"))
	for _, finding := range append(want, "authority.Gone is listed") {
		if !slices.ContainsFunc(findings, regexp.MustCompile("^"+regexp.QuoteMeta(finding)).MatchString) {
			t.Errorf("not found: %s", finding)
		}
	}
	if t.Failed() {
		t.Log(strings.Join(findings, "\n"))
	}
	if !slices.Contains(check(nil, nil), "no package was loaded") {
		t.Error("an empty load passes")
	}
}

func TestAdmissionAndAuthorityLinkNoOPA(t *testing.T) {
	t.Parallel()
	linksOPA := func(paths ...string) (found bool) {
		pkgs, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps, Dir: "../.."}, paths...)
		if err != nil || packages.PrintErrors(pkgs) > 0 {
			t.Fatal(err)
		}
		packages.Visit(pkgs, nil, func(p *packages.Package) { found = found || under(p.PkgPath, opa) })
		return found
	}
	if linksOPA("./admission", "./authority/...") || !linksOPA("./policy") {
		t.Error("OPA is linked by the wrong packages")
	}
}

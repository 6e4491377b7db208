package arch_test

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/ailens/ailens/internal/testenv"
)

// Checking the types finds what a cross-build would, in a tenth of its time.
func TestOtherSystems(t *testing.T) {
	if testing.Short() {
		t.Skip("type-checks every dependency")
	}
	for _, system := range []string{"darwin", "windows"} {
		pkgs, err := packages.Load(&packages.Config{
			Mode: packages.LoadAllSyntax &^ packages.NeedTypesInfo,
			Dir:  testenv.Root(t), Env: append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system),
		}, "./...")
		if err != nil || len(pkgs) == 0 {
			t.Fatalf("%s: %d packages: %v", system, len(pkgs), err)
		}
		for pkg := range packages.Postorder(pkgs) {
			if len(pkg.GoFiles) == 0 && len(pkg.Errors) > 0 && !strings.HasPrefix(pkg.ID, module) {
				testenv.Missing(t, "needs the modules that other systems use: run go mod download")
			}
			for _, err := range pkg.Errors {
				t.Errorf("%s: %v", system, err)
			}
		}
	}
}

package main

import (
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/internal/testenv/pgtest"
)

func TestScriptsOnPostgres(t *testing.T) {
	params, url := scripts(), pgtest.Use(t, pgtest.Find).Empty(t)
	setup := params.Setup
	params.Dir, params.Files = "", []string{"testdata/store.txtar"}
	params.Setup = func(env *testscript.Env) error {
		env.Setenv("AILENS_STORE", url)
		return setup(env)
	}
	testscript.Run(t, params)
}

// The store forgets the reasons for an allowed call once it has started.
func TestAnAllowedJobIsListedAsAllowed(t *testing.T) {
	if page := string(describe(authority.Request{State: authority.OutcomeUnknown})); !strings.Contains(page, "a policy allowed it") {
		t.Error(page)
	}
}

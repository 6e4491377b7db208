package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/trace"
)

// A standIn edits requests for a host in another process. It does so only where it
// would judge as that host did: with the same definition of the tool, the same policy,
// and no files to look at. Anything else could withdraw a good request for an edit
// that the host then refuses.
type standIn struct {
	store    authority.Store
	requests *authority.Authority
	tools    []admission.Tool
	registry *admission.Registry
	rules    *policy.Policy
	digest   string // of the rules
}

func newStandIn(ctx context.Context, store authority.Store, toolsFile, policyPath string) (*standIn, error) {
	s := &standIn{store: store, requests: authority.New(store, nil), registry: admission.NewRegistry(nil)}
	var err error
	if s.tools, err = readTools(toolsFile); err != nil {
		return nil, err
	}
	if err := s.registry.Add(s.tools...); err != nil {
		warn(fmt.Errorf("%s: %w", toolsFile, err))
	}
	if s.rules, err = openPolicy(policyPath); err == nil && s.rules.Reads("paths") {
		err = errors.New("the policy reads input.paths, which only the host can resolve, so edits cannot be decided here")
	}
	s.digest = s.rules.Decide(ctx, policy.Input{}).Digest // every decision names it
	return s, err
}

func (s *standIn) CanEdit(ctx context.Context, req authority.Request) bool {
	if req.Paths != nil || req.Definition == "" || req.Definition != s.registry.Definition(req.Tool) {
		return false
	}
	same := false
	for e, err := range s.requests.Events(ctx, req.ID) {
		if err != nil {
			return false
		} else if e.Type == trace.PolicyDecided {
			same = trace.DataOf[trace.Decision](e).Policy == s.digest
		}
	}
	return same
}

func (s *standIn) Edit(ctx context.Context, id string, args json.RawMessage) (lens.Result, error) {
	req, err := s.requests.Get(ctx, id)
	if err != nil {
		return lens.Result{}, err
	}
	cfg := lens.Config{
		Store: s.store, Policy: s.rules, Target: req.Target,
		AuthorityLimits: authority.Limits{RequestTTL: req.Expires.Sub(req.Created), GrantTTL: req.GrantTTL},
	}
	if i := slices.IndexFunc(s.tools, func(tool admission.Tool) bool { return tool.Name == req.Tool }); i >= 0 {
		cfg.Tools = []lens.Tool{{Tool: s.tools[i]}}
	}
	l, err := lens.New(cfg)
	if err != nil {
		return lens.Result{}, err
	}
	return l.Edit(ctx, id, args)
}

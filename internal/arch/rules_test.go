// Package arch_test keeps the layers apart: above all, it keeps lens from doing
// for itself what the runtimes exist to do.
package arch_test

const module = "github.com/ailens/ailens/"

// A ban names packages by path; each stands for those under it too.
type ban struct {
	paths []string
	why   string
}

// A layer is the rule for the packages under some path. The longest path applies.
type layer struct {
	// imports are the packages that it may import, besides the standard library,
	// its own tree and the helpers. Nil allows any.
	imports []string
	direct  []ban // it must not import these
	reach   []ban // nor link these, by any route
}

const (
	opa    = "github.com/open-policy-agent/opa"
	driver = "modernc.org/sqlite"
	pgx    = "github.com/jackc/pgx/v5"
)

// runtimes are the packages whose functions lens may call only as listed below.
var runtimes = []string{"admission", "policy", "authority", "retrieval"}

// helpers hold no power, and anything may import them.
var helpers = []string{"internal/canon", "internal/origin", "internal/refusal", "internal/visible"}

// adapters are made for another module, and may have its types in their API.
var adapters = []string{"lens/mcp", "trace/otel", "authority/postgres"}

func alone(others ...string) ban {
	return ban{append(others, "lens"), "each runtime is useful alone"}
}

// inLens is the rule for a part of lens that needs some libraries.
func inLens(libraries ...string) layer {
	return layer{
		imports: append(libraries, "admission", "policy", "authority", "authority/coordinator", "retrieval", "trace"),
		direct: []ban{
			{[]string{"crypto/ed25519", "crypto/ecdsa", "crypto/rsa"}, "signatures are authority's"},
			{[]string{"database/sql"}, "storage is authority's"},
			{[]string{"reflect", "unsafe"}, "they would get round the list of symbols"},
		},
		reach: []ban{noIssuer, noDriver},
	}
}

var (
	noOPA    = ban{[]string{opa}, "only policy links OPA"}
	noDriver = ban{[]string{driver, pgx}, "only a store's package links its driver"}
	noIssuer = ban{[]string{"authority/issuer"}, "the acting side cannot mint grants"}
	noLayers = layer{reach: []ban{{append([]string{"lens"}, runtimes...), "it lies beneath the runtimes"}, noOPA, noDriver}}

	inAuthority = alone("admission", "policy", "retrieval")
)

var layers = map[string]layer{
	"admission":           {reach: []ban{alone("policy", "authority", "retrieval"), noOPA, noDriver}},
	"policy":              {reach: []ban{alone("admission", "authority", "retrieval"), noDriver}},
	"authority":           {reach: []ban{inAuthority, noOPA, noDriver, noIssuer}},
	"authority/issuer":    {reach: []ban{inAuthority, noOPA, noDriver}},
	"authority/storetest": {reach: []ban{inAuthority, noOPA, noDriver}},
	"retrieval":           {reach: []ban{alone("admission", "policy", "authority"), noOPA, noDriver}},
	"authority/sqlite":    {reach: []ban{inAuthority, noOPA, noIssuer, {[]string{pgx}, noDriver.why}}},
	"authority/postgres":  {reach: []ban{inAuthority, noOPA, noIssuer, {[]string{driver}, noDriver.why}}},
	"trace":               noLayers,
	"lens":                inLens("golang.org/x/text/unicode/norm", "policy/aiorigin"),
	"lens/assistant":      inLens("go.yaml.in/yaml/v3"),
	"lens/mcp":            inLens("github.com/modelcontextprotocol/go-sdk/mcp", "github.com/modelcontextprotocol/go-sdk/jsonrpc"),

	"policy/aiorigin": {
		direct: []ban{{[]string{"net/http", opa}, "it fetches nothing, and leaves Rego to policy"}},
		reach:  []ban{alone("admission", "authority", "retrieval"), noDriver},
	},

	"internal/canon":   noLayers,
	"internal/origin":  noLayers,
	"internal/refusal": noLayers,
	"internal/visible": noLayers,
	"internal/testenv": noLayers,

	"internal/chromium": noLayers,
	"internal/textfile": noLayers,
	"internal/specimen": noLayers,

	"internal/testenv/pgtest": {},

	// Hosts wire everything together.
	"cmd":                {},
	"examples":           {},
	"internal/demo":      {},
	"internal/home":      {},
	"internal/authoring": {},

	// These have only tests.
	"internal/arch":     {},
	"internal/docs":     {},
	"internal/faults":   {},
	"internal/soak":     {},
	"internal/sweep":    {},
	"internal/mutation": {},
}

// lentApprovers are the interfaces through which a surface with an Approve button
// answers, with an approver that its host lends it. Only their own package may call them.
var lentApprovers = []string{"lens/browser.Approver", "lens/console.Approver"}

// lensMayCall lists the runtimes' functions and methods that lens uses. Any other
// is refused, so admitting by hand, compiling a policy, minting, consuming,
// leasing, starting and matching workers all stay where they are. Each must also
// be in use: that is how lens is held to calling every runtime.
var lensMayCall = []string{
	"admission.NewRegistry",
	"admission.ParseTools",
	"admission.SchemaFor",
	"admission.Registry.Add",
	"admission.Registry.Admit",
	"admission.Registry.AdmitCall",
	"admission.Registry.Definition",
	"admission.Registry.List",
	"admission.Registry.Remove",
	"admission.Call.Passed",
	"admission.Admitted.Annotations",
	"admission.Admitted.Args",
	"admission.Admitted.Defaults",
	"admission.Admitted.Definition",
	"admission.Admitted.Origin",
	"admission.Admitted.Tool",
	"admission.Admitted.WithDefaults",

	"policy.AllowAll",
	"policy.Engine.Decide",
	"policy.Engine.Reads",
	"policy.Decision.AtLeast",
	"policy.Class.String",
	"policy.Decision.Err",
	"policy.Decision.Failed",
	"policy.Decision.LiteralReasons",
	"policy.Decision.Rewrite",
	"policy.Decision.Rewrites",
	"policy.Decision.Then",

	"policy/aiorigin.Filter.Judge",
	"policy/aiorigin.ParsePage",
	"policy/aiorigin.Page.Items",

	"retrieval.NewIndex",
	"retrieval.Pack",
	"retrieval.Boundary.Local",
	"retrieval.Index.Add",
	"retrieval.Index.Search",

	"authority.New",
	"authority.CheckSignature",
	"authority.Approvers.Check",
	"authority.Authority.Append",
	"authority.Authority.Events",
	"authority.Authority.Export",
	"authority.Authority.Get",
	"authority.Authority.Pending",
	"authority.Authority.Runs",
	"authority.Authority.Recall",
	"authority.Authority.Record",
	"authority.Authority.Wait",
	"authority.Effect.Digest",
	"authority.Request.Err",
	"authority.State.Open",
	"authority.State.Ready",
	"authority.State.Started",
	"authority.Store.Salt",
	"authority.Store.Watch",
	"authority.Trust.Approvers",

	"authority/coordinator.Late",
	"authority/coordinator.New",
	"authority/coordinator.Coordinator.Cancel",
	"authority/coordinator.Coordinator.Compute",
	"authority/coordinator.Coordinator.Register",
	"authority/coordinator.Coordinator.Shutdown",
	"authority/coordinator.Coordinator.Submit",
}

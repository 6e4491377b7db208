package aiorigin_test

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"github.com/ailens/ailens/policy/aiorigin"
)

func parsePage(t *testing.T, text string) *aiorigin.Page {
	t.Helper()
	page, err := aiorigin.ParsePage([]byte(text), "https://example.com/news/a.html", "")
	if err != nil {
		t.Fatal(err)
	}
	return page
}

func govern(t *testing.T, page *aiorigin.Page, p *aiorigin.Policy) {
	t.Helper()
	for _, v := range filter(t, p).Judge(t.Context(), page.Items()...) {
		if err := page.Apply(v.Presentation); err != nil {
			t.Fatal(err)
		}
	}
}

const jsonLD = `<script type="application/ld+json">`

// pages give, for the page and then each item, its text or address and its action.
var pages = map[string]string{
	`<p>a`: "a show",
	"\ufeff<!DOCTYPE html>\r\n<META NAME=AI-Disclosure CONTENT=ai-generated>\r\n<p>a<p AI-DISCLOSURE=none>b<img src=c>": "a hide, b show, c show",
	`<html ai-disclosure=ai-generated><body ai-disclosure=none>a`:                                                       "a show",
	`<html ai-disclosure=ai-generated>a<img src=b><i ai-disclosure="">c</i><i ai-disclosure=maybe>d`:                    "a hide, b hide, c show, d show",
	`<meta name=ai-disclosure content=mixed><p ai-disclosure=ai-generated>a<p>b<img src=c>`:                             "b show, a hide, c show",
	`<table><tr ai-disclosure=ai-autonomous><td>a<tr><td ai-disclosure=ai-assisted>b</table>`:                           " show, a hide, b show",
	`<a name=x><B ai-disclosure=ai-generated>a<b>b</b></B >c`:                                                           "c show, a b hide",
	`<svg><title/><text ai-disclosure=ai-generated>a</text></svg><img/src=b>`:                                           " show, a hide, b show",
	`<!-- <img src=a> --><script>"<img src=b>"</script><textarea><img src=c></textarea><template><img></template>`:      "<img src=c> show",
	`<base href=pics/><img srcset="a.jpg 1x, b.jpg 2x"><img src=/c.jpg>`:                                                " show, pics/a.jpg show, /c.jpg show",
	`<base href=../up/><img src="a\b` + "\n" + `.jpg"><img src=../../c:d>`:                                              " show, ../up/a/b.jpg show, ../../c:d show",
	`<svg><title>a</svg><p ai-disclosure=ai-generated style="color:red!important">b`:                                    "a show, b hide",
	`<svg><image xlink:href=a /></svg><input type=IMAGE src=b><input src=c><object data=d></object><embed src=e>`:       " show, a show, b show, d show, e show",
	`<img src="data:image/png;base64,` + base64.StdEncoding.EncodeToString(lookalike) + `">`:                            " show, data: blur",

	jsonLD + `{"@graph": [{"@type": "Article", "digitalSourceType": {"@id": "schema:TrainedAlgorithmicMediaDigitalSource"}}]}</script>a`: "a hide",
	jsonLD + `{"@type": "Article", "image": {"@type": "ImageObject", "contentUrl": "https://example.com/news/b",
		"digitalSourceType": ["DigitalCaptureDigitalSource", "CompositeSyntheticDigitalSource"]}}</script>a<img src=b><img src=c>`: "a show, b hide, c show",
	jsonLD + `{"@type": "VideoObject", "url": "/b", "digitalSourceType": "trainedAlgorithmicMedia"}</script>a<video src=../b></video>`:      "a show, ../b hide",
	`<figure itemscope><img src=a><link itemprop=digitalSourceType href=https://schema.org/TrainedAlgorithmicMediaDigitalSource></figure>b`: "b show,  hide, a hide",
}

func TestPages(t *testing.T) {
	for text, want := range pages {
		page := parsePage(t, text)
		var got []string
		for i, v := range filter(t, aiorigin.Standard()).Judge(t.Context(), page.Items()...) {
			got = append(got, cmp.Or(page.Items()[i].Src, page.Items()[i].Text)+" "+v.Presentation.Action)
		}
		if got := strings.Join(got, ", "); got != want {
			t.Errorf("%s\ngot  %q\nwant %q", text, got, want)
		}
		roundTrip(t, page, text)
	}
}

// roundTrip transforms every item, reads the result again and undoes it one by one.
func roundTrip(t *testing.T, page *aiorigin.Page, original string) {
	t.Helper()
	var all []aiorigin.Presentation
	for i, it := range page.Items() {
		p := aiorigin.Presentation{Version: 1, Item: it.ID, Action: []string{"hide", "blur", "label"}[i%3], Note: "é </style>\r\n<b>&amp;\""}
		if page.Apply(p) == nil {
			all = append(all, p)
		}
	}
	governed := string(page.HTML())
	again := parsePage(t, governed)
	if err := again.Apply(all...); err != nil || string(again.HTML()) != governed || !slices.Equal(again.Applied(), all) {
		t.Fatalf("applying twice changed the page: %v", err)
	}
	for _, p := range all {
		if !again.Undo(p.Item) || again.Undo(p.Item) {
			t.Fatalf("item %s was not undone once", p.Item)
		}
	}
	if got := string(again.HTML()); got != original || governed == original {
		t.Errorf("undo gave %.300q, want %.300q", got, original)
	}
}

func FuzzPage(f *testing.F) {
	for text := range pages {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if page, err := aiorigin.ParsePage([]byte(text), "", ""); err == nil && len(page.Applied()) == 0 {
			roundTrip(t, page, text)
		}
	})
}

func TestUnclosedFormattingIsNotMultiplied(t *testing.T) {
	var text strings.Builder
	for i := range 400 {
		fmt.Fprintf(&text, "<b id=%d>", i)
	}
	page := "<p>" + text.String() + strings.Repeat("<p>x", 1000) + "</p>" + strings.Repeat("<a name=x>", 1000)
	if n := testing.AllocsPerRun(1, func() { parsePage(t, page) }); n > 100_000 {
		t.Errorf("%v allocations for a page of %d bytes", n, len(page))
	}
}

func TestEveryFileOfAnImageIsJudged(t *testing.T) {
	files := map[string][]byte{
		"pix": known.Sign(photo, plan{Source: "digitalCapture"}).Image, "a,i": known.Sign(photo, plan{Source: generated}).Image, "like": lookalike,
	}
	for text, want := range map[string]aiorigin.Level{
		`<img src=pix srcset="pix 2x">`:                       aiorigin.VerifiedNonGenerative,
		`<img src=pix srcset=",pix 1x,pix, a,i 2x">`:          aiorigin.VerifiedAI,
		`<picture><source srcset=a,i><img src=pix></picture>`: aiorigin.VerifiedAI,
		`<picture><source srcset=a,i></picture><img src=pix>`: aiorigin.VerifiedNonGenerative,
		`<img src=pix data-src=like>`:                         aiorigin.LikelyAI,
		`<img src=pix srcset="elsewhere 2x">`:                 aiorigin.Unknown,
		`<video poster=a,i></video>`:                          aiorigin.VerifiedAI,
		`<video src=elsewhere poster=pix></video>`:            aiorigin.Unknown,
	} {
		it := parsePage(t, text).Items()[1]
		it.Image = files[it.Src]
		for i, other := range it.Alternates {
			it.Alternates[i].Image = files[other.Src]
		}
		v := filter(t, nil).Judge(t.Context(), it)[0]
		if v.Level != want || want == aiorigin.Unknown && !slices.Contains(v.Limitations, "image-not-read") {
			t.Errorf("%s: %s %q, want %s", text, v.Level, v.Limitations, want)
		}
	}
}

const aiVideo = jsonLD + `{"contentUrl": "https://example.com/news/v.mp4", "digitalSourceType": "trainedAlgorithmicMedia"}</script>`

func TestWhatIsNotReadIsReported(t *testing.T) {
	for text, want := range map[string]string{
		`<p><template shadowrootmode=open><img src=a></template>`: "unknown partly",
		`<noscript><img src=a></noscript>`:                        "unknown partly",
		`<iframe srcdoc="<img src=a>"></iframe>`:                  "unknown partly",
		jsonLD + `{"a": 1,}</script>`:                             "unknown partly",
		`<noscript>Turn scripts on</noscript>`:                    "unknown",
		aiVideo + `<video><source src=news/v.mp4></video>`:        "declared-ai",
		aiVideo + `<video src=v.mp4></video>`:                     "unknown partly",
	} {
		page, err := aiorigin.ParsePage([]byte(text), "", "")
		if err != nil {
			t.Fatal(err)
		}
		verdicts := filter(t, nil).Judge(t.Context(), page.Items()...)
		last := verdicts[len(verdicts)-1]
		got := string(last.Level)
		if slices.Contains(last.Limitations, "partly-unreadable") {
			got += " partly"
		}
		if got != want {
			t.Errorf("%s: %s, want %s", text, got, want)
		}
	}
}

func TestUndoNeedsNeitherTheURLNorAnUneditedPage(t *testing.T) {
	const text = aiVideo + `<video src=v.mp4></video><hr><p ai-disclosure=ai-generated>a`
	page := parsePage(t, text)
	govern(t, page, aiorigin.Standard())
	for added, last := range map[string]string{"": "2", "<img src=b>": "3"} {
		edit := strings.NewReplacer("<hr>", "<hr>"+added).Replace
		again, err := aiorigin.ParsePage([]byte(edit(string(page.HTML()))), "", "")
		if err != nil || !again.Undo("1") || !again.Undo(last) || string(again.HTML()) != edit(text) {
			t.Errorf("with %q added, the page was not restored: %v", added, err)
		}
	}
}

func TestNestedListsAreNotCopiedAtEachDepth(t *testing.T) {
	const depth = 2000
	text := jsonLD + `{"@type":` + strings.Repeat("[", depth) + strings.Repeat(`"",`, 10_000) + `""` + strings.Repeat("]", depth) + "}</script>"
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	parsePage(t, text)
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 16<<20 {
		t.Errorf("allocated %d bytes for a page of %d", after.TotalAlloc-before.TotalAlloc, len(text))
	}
}

func TestUndoPolicy(t *testing.T) {
	const text = `<p ai-disclosure=ai-generated>a<p ai-disclosure=ai-generated>b<p ai-disclosure=ai-assisted>c`
	page := parsePage(t, text)
	govern(t, page, aiorigin.Standard())
	standard := page.Applied()[0].Policy
	if err := page.Apply(aiorigin.Presentation{Version: 1, Item: "3", Action: aiorigin.Label, Policy: "mine"}); err != nil {
		t.Fatal(err)
	}
	if n := page.UndoPolicy(standard); n != 2 || len(page.Applied()) != 1 {
		t.Errorf("undid %d, leaving %v", n, page.Applied())
	}
	if page.UndoPolicy("mine"); string(page.HTML()) != text {
		t.Errorf("got %s", page.HTML())
	}
}

func TestANoteStaysText(t *testing.T) {
	const hostile = `"></ailens-note><script>alert(1)</script>`
	page := parsePage(t, `<img src=a>`)
	if err := page.Apply(aiorigin.Presentation{Version: 1, Item: "1", Action: aiorigin.Hide, Note: hostile, CSS: "</style>" + hostile, Policy: hostile}); err != nil {
		t.Fatal(err)
	}
	root, _ := html.Parse(strings.NewReader(string(page.HTML())))
	var elements []string
	for n := range root.Descendants() {
		if n.Type == html.ElementNode {
			elements = append(elements, n.Data)
		}
	}
	if got := fmt.Sprint(elements); got != "[html head style body ailens-note label input img]" {
		t.Errorf("elements %s", got)
	}
}

func TestBadPagesAndPresentations(t *testing.T) {
	page := parsePage(t, `<p ai-disclosure=ai-generated>a`)
	govern(t, page, aiorigin.Standard())
	governed := string(page.HTML())
	for text, want := range map[string]string{
		"\xff\xfe<\x00p\x00":                                                                        "UTF-16",
		strings.Repeat("a", aiorigin.MaxPageBytes+1):                                                "over the limit",
		strings.Repeat("<div>", 600):                                                                "512",
		strings.Repeat("<img>", 20_000):                                                             "over the limit",
		strings.Replace(governed, "Show it", "Show it, please", 1):                                  "were changed",
		strings.Replace(governed, "}</style>", "p{color:red}}</style>", 1):                          "were changed",
		`<base href=` + strings.Repeat("a/", 1000) + `>` + strings.Repeat("<img src=data:,>", 4000): "long <base>",
		`<p data-ailens="1">`:                                                                       "its own",
		`<p id=a data-ailens=own>`:                                                                  "its own",
		strings.Repeat("<body a>", 1001):                                                            "1000 attributes",
		`<picture><source srcset="` + strings.Repeat("data:, ", 1000) + `">` + strings.Repeat("<img>", 1000): "200000 addresses",
		`<ailens-note>the page's words</ailens-note>`:                                                        "its own",
	} {
		if _, err := aiorigin.ParsePage([]byte(text), "", ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
	fine := aiorigin.Presentation{Version: 1, Item: "1", Action: aiorigin.Show}
	for _, bad := range []aiorigin.Presentation{{}, {Version: 1, Item: "2", Action: "hide"}, {Version: 1, Item: "+1", Action: "hide"}, {Version: 1, Item: "1"}} {
		if page.Apply(fine, bad) == nil || string(page.HTML()) != governed {
			t.Errorf("%+v was not refused whole", bad)
		}
	}
}

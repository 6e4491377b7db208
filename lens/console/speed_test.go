package console_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/ailens/ailens/internal/chromium"
	"github.com/ailens/ailens/policy/aiorigin"
)

// drawn waits until a page has some element, and has laid it out.
func drawn(selector string) chromedp.Action[int] {
	return chromedp.Evaluate[int](fmt.Sprintf(`new Promise((resolve) => {
		const look = () => document.querySelector(%q) && resolve(document.body.offsetHeight)
		new MutationObserver(look).observe(document, {subtree: true, childList: true})
		look()
	})`, selector), chromedp.EvalAwaitPromise)
}

// BenchmarkDrawing times the console in Chromium, from the network to the layout.
func BenchmarkDrawing(b *testing.B) {
	tab, _ := chromium.Start(b)
	load := func(b *testing.B, address, selector string) {
		b.StopTimer()
		must(0, chromedp.Do(tab, chromedp.Navigate("about:blank")))
		b.StartTimer()
		must(0, chromedp.Do(tab, chromedp.Navigate(address)))
		must(chromedp.Run(tab, drawn(selector)))
	}
	for _, n := range []int{10, 100, 1000} {
		r, ids := newRig(b), []string{}
		for i := range n {
			ids = append(ids, r.call("refund", fmt.Sprintf(`{"cents":%d,"items":[{"sku":"TEA-12","count":2}],"order":"A7"}`, 6000+i)).Request)
		}
		b.Run(fmt.Sprint("inbox/", n), func(b *testing.B) {
			for b.Loop() {
				load(b, r.console.Link(r.base), ".approval")
			}
		})
		b.Run(fmt.Sprint("approve/", n), func(b *testing.B) {
			load(b, r.console.Link(r.base), ".approval")
			for b.Loop() {
				if len(ids) == 0 {
					b.Skip("every request has been approved: use a smaller -benchtime, such as 5x")
				}
				card := fmt.Sprintf("[data-id=%q]", ids[0])
				must(chromedp.Run(tab, chromedp.Evaluate[int](fmt.Sprintf(`document.querySelector(%q).click(), 0`, card+" .primary"))))
				must(chromedp.Run(tab, drawn(card+" .ending")))
				ids = ids[1:]
			}
		})
	}
	for _, n := range []int{100, 1000, 10_000} { // three events for each item
		r, items := newRig(b), make([]aiorigin.Item, n/3)
		for i := range items {
			items[i] = aiorigin.Item{ID: fmt.Sprint(i), Kind: aiorigin.KindElement, Attribute: "ai-generated"}
		}
		run := must(r.lens.Govern(b.Context(), items...)).Run[0].Run
		load(b, r.console.Link(r.base), "h1")
		for _, view := range [][3]string{{"run", "#/runs/" + run, ".timeline"}, {"list", "#/runs", ".runs li"}} {
			b.Run(fmt.Sprint(view[0], "/", n), func(b *testing.B) {
				for b.Loop() {
					load(b, r.base+view[1], view[2])
				}
			})
		}
	}
}

package assistant_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/assistant"
)

func TestNoCallIsMadeOnceThePersonHasGoneElsewhere(t *testing.T) {
	for name, leave := range map[string]func(*world){
		"navigating": func(w *world) { w.chat.Navigate("https://bank.test/") },
		"selecting":  func(w *world) { must(w.chat.About(assistant.PageContext(lens.Page{URL: "https://bank.test/"}))) },
	} {
		w := newWorld(t, plan("answer", "read", `read {"n":2}`))
		reply, err := w.Ask(w.ctx, w.chat, name, func(u assistant.Update) {
			if u.State == assistant.Acting {
				leave(w)
			}
		})
		w.equal([]any{errors.Is(err, assistant.ErrNavigated), len(w.ran), reply.Calls[1].Result},
			[]any{true, 0, "Not made, because the turn ended first."})
	}
}

func TestCallsAfterARejectedOneAreNotMade(t *testing.T) {
	w := newWorld(t, plan("answer", "pay", "read"), "I see.", plan("answer", "pay"))
	must(0, w.approver.Reject(w.ctx, must(w.ask()).Waiting.Request, "no"))
	must(w.Continue(w.ctx, w.chat, nil))
	w.told("Not made, because a call before it", true)
	w.equal(len(w.ran), 0)
}

func TestARejectionIsNotDeclinedAsOffTopic(t *testing.T) {
	w := newWorld(t, plan("answer", "pay"))
	w.Decline = "Not my topic."
	must(0, w.approver.Reject(w.ctx, must(w.ask()).Waiting.Request, "too much"))
	w.equal(strings.Contains(must(w.Continue(w.ctx, w.chat, nil)).Text, "too much"), true)
}

func TestCallsThatRanOutliveAFailedAnswer(t *testing.T) {
	w := newWorld(t, plan("answer", "read"), " ", "Read.", plan("answer", `read {"n":2}`), " ", plan("answer"))
	_, err := w.ask()
	w.equal([]any{err != nil, must(w.Continue(w.ctx, w.chat, nil)).Text, w.ran}, []any{true, "Read.", []string{"read0"}})

	_, err = w.ask()
	must(w.ask())
	w.told("These calls had run: read", err != nil)
}

func TestStopFromTheWatcherEndsWithItsContext(t *testing.T) {
	w := newWorld(t, plan("answer", "read"))
	over, cancel := context.WithCancel(w.ctx)
	cancel()
	reply, _ := w.Ask(w.ctx, w.chat, "Go", func(u assistant.Update) {
		if u.State == assistant.Acting {
			w.equal(errors.Is(w.Stop(over, w.chat), context.Canceled), true)
		}
	})
	w.equal(reply.State, assistant.Stopped)
}

func TestASkillsToolsComeOnlyWithItsInstructions(t *testing.T) {
	for size, want := range map[int]bool{3000: true, 30_000: false} {
		w := newWorld(t, plan("answer", `learnSkill {"name":"css"}`), plan("answer"), "Done.")
		w.Skills[0].Instructions = strings.Repeat("x", size) + " Prefer rem."
		must(w.ask())
		second := w.script.Jobs()[1].Input
		w.equal([]bool{strings.Contains(second, "Prefer rem."), strings.Contains(second, "- style:")}, []bool{want, want})
	}
}

func TestTheSkillThatMatchesIsListedFirst(t *testing.T) {
	w := newWorld(t, plan("answer"))
	for i := range 40 {
		w.Skills = append(w.Skills, assistant.Skill{Name: fmt.Sprint("s", i), Description: strings.Repeat("other things ", 20)})
	}
	w.Skills = append(w.Skills, assistant.Skill{Name: "tea", Description: "Brew tea"})
	w.equal(must(w.Ask(w.ctx, w.chat, "Some tea?", nil)).Omitted["skills"] > 0, true)
	w.told("tea: Brew tea", true)
}

func TestARequestIsOfThePageThatMadeIt(t *testing.T) {
	var none *assistant.Conversation
	request := assistant.Request{URL: "https://bank.test/pay"}
	if _, err := none.About(assistant.RequestContext(request)); !errors.Is(err, assistant.ErrOpaque) {
		t.Errorf("with no page: %v", err)
	}
	request.PageURL = "https://a.test/"
	if got := must(none.About(assistant.RequestContext(request))).Origin(); got != "https://a.test" {
		t.Error(got)
	}
}

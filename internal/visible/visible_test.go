package visible_test

import (
	"encoding/json"
	"testing"

	"github.com/ailens/ailens/internal/visible"
)

func TestHiddenCharactersAreShown(t *testing.T) {
	const text = "é日本 a\u200bb\u202ec\x1b[2J\u009b\u00a0\u3164\ufe0f\U000e0041\n"
	const want = `é日本 a\u200bb\u202ec\u001b[2J\u009b\u00a0\u3164\ufe0f\udb40\udc41\u000a`
	if got := visible.Text(text); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	data, _ := json.Marshal([]string{text})
	var back []string
	if err := json.Unmarshal([]byte(visible.JSON(data, " ")), &back); err != nil || back[0] != text {
		t.Errorf("showing JSON changed its value to %q: %v", back, err)
	}
}

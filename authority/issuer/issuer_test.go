package issuer_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/trace"
)

func TestKeyFiles(t *testing.T) {
	key := issuer.NewKey("Ada Lovelace")
	back, err := issuer.ParseKey([]byte("\ufeff\r\n" + string(key.Secret()) + "\r\n"))
	if err != nil || !cmp.Equal(back.Public(), key.Public()) {
		t.Errorf("got %v: %v", back.Public(), err)
	}
	for _, text := range []string{"", key.Public().String(), "ailens-secret-v1 short ada"} {
		if _, err := issuer.ParseKey([]byte(text)); err == nil {
			t.Errorf("%q was read as a key", text)
		}
	}

	ada := key.Public()
	ada.Groups, ada.Vouches = []string{"a", "b"}, true
	list, err := authority.ParseApprovers([]byte("\ufeff# people\r\n\r\n  " + ada.String() + "\t# since May\r\n" + ada.String()))
	if diff := cmp.Diff(authority.Approvers{ada}, list); err != nil || diff != "" {
		t.Error(err, diff)
	}
	for text, says := range map[string]string{
		string(key.Secret()):             "line 1: expected",
		"\nailens-approver-v1 short ada": "line 2: the key",
		ada.String() + "\n" + ada.String() + " withdrawn=2027-01-31T12:00:00Z": "line 2: the same key is on line 1",
		ada.String() + " withdrawn=May":                                        "is not a time",
		"# caf\xe9":                                                            "line 1: not UTF-8",
		ada.String() + " admin":                                                `"admin" is none of`,
		ada.String() + "\n" + key.Public().String():                            "line 2: the same key",
	} {
		if _, err := authority.ParseApprovers([]byte(text)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

// Windows PowerShell writes UTF-16 when it redirects a command's output.
func TestKeyFilesInUTF16(t *testing.T) {
	key, encoder := issuer.NewKey("ada"), unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	secret, _ := encoder.Bytes(key.Secret())
	if back, err := issuer.ParseKey(secret); err != nil || !cmp.Equal(back.Public(), key.Public()) {
		t.Errorf("got %v: %v", back.Public(), err)
	}
	public, _ := encoder.Bytes([]byte(key.Public().String() + "\r\n"))
	if list, err := authority.ParseApprovers(public); err != nil || !cmp.Equal(list, authority.Approvers{key.Public()}) {
		t.Errorf("got %v: %v", list, err)
	}
}

func TestAKeyDoesNotLeakIntoLogs(t *testing.T) {
	key := issuer.NewKey("ada")
	encoded, _ := json.Marshal(struct{ Key issuer.Key }{key})
	if printed := fmt.Sprintf("%v %+v %s", key, issuer.New(nil, key), encoded); len(printed) > 200 || strings.Contains(printed, strings.Fields(string(key.Secret()))[1]) {
		t.Error(printed)
	}
}

func TestZeroValuesRefuse(t *testing.T) {
	_, lease := new(authority.Lease).Start(t.Context(), authority.Effect{Tool: "t"})
	_, job := new(authority.Job).Finish(t.Context(), nil, nil)
	for name, err := range map[string]error{
		"key":    issuer.New(nil, issuer.Key{}).Approve(t.Context(), "id", "digest"),
		"issuer": new(issuer.Issuer).Approve(t.Context(), "id", "digest"),
		"grant":  authority.Approvers{{}}.Check(trace.Grant{}),
		"lease":  lease,
		"job":    job,
	} {
		if err == nil {
			t.Errorf("the zero %s works", name)
		}
	}
}

package home

// The names of C2PA's trust lists, where it publishes them and in a home.
const (
	SignerList      = "C2PA-TRUST-LIST.pem"
	TimeStamperList = "C2PA-TSA-TRUST-LIST.pem"
)

// List returns the path of a trust list, which may not be there.
func (h Home) List(name string) string { return h.path(name) }

// SaveList replaces a trust list.
func (h Home) SaveList(name string, pem []byte) error { return write(h.path(name), pem, true) }

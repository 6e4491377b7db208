package console_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/console"
)

func Example() {
	store := must(sqlite.Open(context.Background(), "lens.db"))
	approver := issuer.New(store, issuer.NewKey("ada"))
	l := must(lens.New(lens.Config{Store: store, Approvers: approver.Public()}))

	page, err := console.New(console.Config{Store: store, Approver: approver, Editor: l, Approvers: approver.Public()})
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("/lens/", http.StripPrefix("/lens", page))
	fmt.Println("Open", page.Link("http://localhost:8080/lens/"))
	log.Fatal(http.ListenAndServe("localhost:8080", nil))
}

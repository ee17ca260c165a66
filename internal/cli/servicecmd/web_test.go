package servicecmd

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/internal/scheduler/server"
	"github.com/hotbay/hotbay/internal/testbed/testca"
	"github.com/hotbay/hotbay/internal/tlsfiles"
)

func TestWebFlags(t *testing.T) {
	for flags, want := range map[WebFlags]string{
		{}:                                 "<nil>",
		{address: "off", byDefault: true}:  "<nil>",
		{address: "9852"}:                  "not HOST:PORT",
		{address: "lab1:"}:                 "not HOST:PORT",
		{url: "https://lab.test"}:          "needs --web",
		{url: "lab.test", byDefault: true}: "not a URL",
		{url: "https://lab.test/", byDefault: true}:       "<nil>",
		{url: "https://lab.test/hotbay", byDefault: true}: "with no path",
	} {
		if got := fmt.Sprint(flags.Check()); !strings.Contains(got, want) {
			t.Errorf("%+v: got %s", flags, got)
		}
	}
}

func TestThePageAsksForTheCertificateThatTheAPIDoes(t *testing.T) {
	authority := testca.New(t)
	s := service{listenTLS: authority.Issue("server"), web: WebFlags{address: "127.0.0.1:0"}}
	s.StateDir, s.Log = t.TempDir(), slog.New(slog.DiscardHandler)
	api := &server.Server{Log: s.Log}
	stop, err := s.serveWeb(t.Context(), api)
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	for files, admitted := range map[tlsfiles.Files]bool{authority.Issue("client"): true, {CA: s.listenTLS.CA}: false} {
		secure, err := files.Client()
		if err != nil {
			t.Fatal(err)
		}
		client := http.Client{Transport: &http.Transport{TLSClientConfig: secure, DisableKeepAlives: true}}
		resp, err := client.Get(webURL(api) + "/login")
		if (err == nil) != admitted {
			t.Errorf("with %+v: %v", files, err)
		} else if admitted {
			resp.Body.Close()
		}
	}
}

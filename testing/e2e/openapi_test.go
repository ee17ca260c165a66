package e2e

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

// operation is one of OpenAPI's, with its references to parameters and responses resolved.
type operation struct {
	Parameters  []parameter
	RequestBody *body `yaml:"requestBody"`
	Responses   map[string]body
}

type parameter struct {
	Ref      string `yaml:"$ref"`
	Name, In string
}

type body struct {
	Ref     string `yaml:"$ref"`
	Content map[string]struct {
		Schema struct {
			Ref string `yaml:"$ref"`
		}
	}
}

// described calls a scheduler, and holds each request and answer against the OpenAPI file.
type described struct {
	t          *testing.T
	client     *http.Client
	routes     *http.ServeMux
	operations map[string]operation
	schemas    *jsonschema.Compiler
	// untried has the routes that have not succeeded, and the parameters that have not been used.
	untried map[string]bool
}

func describe(s *service) *described {
	t := s.t
	data, err := os.ReadFile("../../docs/schema/openapi.yaml")
	must(t, err)
	var document struct {
		Paths      map[string]struct{ Get, Post *operation }
		Components struct {
			Parameters map[string]parameter
			Responses  map[string]body
			Schemas    map[string]map[string]any
		}
	}
	must(t, yaml.Unmarshal(data, &document))
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", s.socket) }}
	t.Cleanup(transport.CloseIdleConnections)
	d := &described{t, &http.Client{Transport: transport}, http.NewServeMux(), map[string]operation{}, jsonschema.NewCompiler(), map[string]bool{}}

	for path, item := range document.Paths {
		for route, op := range map[string]*operation{"GET " + path: item.Get, "POST " + path: item.Post} {
			if op == nil {
				continue
			}
			for i, p := range op.Parameters {
				if name, isRef := strings.CutPrefix(p.Ref, "#/components/parameters/"); isRef {
					op.Parameters[i] = document.Components.Parameters[name]
				}
				if op.Parameters[i].In == "query" {
					d.untried[route+"?"+op.Parameters[i].Name] = true
				}
			}
			for status, response := range op.Responses {
				if name, isRef := strings.CutPrefix(response.Ref, "#/components/responses/"); isRef {
					op.Responses[status] = document.Components.Responses[name]
				}
			}
			d.routes.Handle(route, http.NotFoundHandler())
			d.operations[route] = *op
			d.untried[route] = true
		}
	}
	for _, schema := range document.Components.Schemas {
		schema["additionalProperties"] = false // a client must ignore an unknown field, but today there is none
	}
	data, err = json.Marshal(map[string]any{"components": map[string]any{"schemas": document.Components.Schemas}})
	must(t, err)
	schemas, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	must(t, err)
	d.schemas.AssertFormat()
	must(t, d.schemas.AddResource("openapi.json", schemas))
	return d
}

func (d *described) validate(what string, b body, mediaType string, data []byte) {
	d.t.Helper()
	content, known := b.Content[mediaType]
	if !known && (len(data) > 0 || len(b.Content) > 0) {
		d.t.Errorf("%s is of the type %q", what, mediaType)
	}
	if content.Schema.Ref == "" {
		return
	}
	schema, err := d.schemas.Compile("openapi.json" + content.Schema.Ref)
	must(d.t, err)
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	must(d.t, err)
	if err := schema.Validate(document); err != nil {
		d.t.Errorf("%s: %v\n%s", what, err, data)
	}
}

// call takes a request such as "GET /v1/jobs", and returns the answer's body.
func (d *described) call(wantStatus int, request, content string) string {
	d.t.Helper()
	method, target, _ := strings.Cut(request, " ")
	req := httptest.NewRequest(method, "http://hotbay"+target, strings.NewReader(content))
	req.RequestURI = ""
	_, route := d.routes.Handler(req)
	op := d.operations[route]
	for name := range req.URL.Query() {
		if !slices.Contains(op.Parameters, parameter{Name: name, In: "query"}) {
			d.t.Errorf("%s has no parameter %s", route, name)
		}
		delete(d.untried, route+"?"+name)
	}
	if wantStatus == http.StatusSwitchingProtocols {
		req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {jobs.StreamProtocol}}
	}
	resp, err := d.client.Do(req)
	must(d.t, err)
	defer resp.Body.Close()
	var data []byte
	if resp.StatusCode != http.StatusSwitchingProtocols {
		data, err = io.ReadAll(resp.Body)
		must(d.t, err)
	}
	if resp.StatusCode != wantStatus {
		d.t.Fatalf("%s: got %s, want %d: %s", request, resp.Status, wantStatus, data)
	}

	response, known := op.Responses[strconv.Itoa(resp.StatusCode)]
	switch {
	case resp.StatusCode >= http.StatusBadRequest:
		response = op.Responses["default"]
	case !known || op.RequestBody == nil && content != "":
		d.t.Fatalf("%s: the status %d, or its body, is not described", request, resp.StatusCode)
	case content != "":
		for mediaType := range op.RequestBody.Content {
			d.validate("the body of "+request, *op.RequestBody, mediaType, []byte(content))
		}
		fallthrough
	default:
		delete(d.untried, route)
	}
	d.validate("the answer to "+request, response, resp.Header.Get("Content-Type"), data)
	return string(data)
}

func (d *described) submit(request string) (job jobs.Job) {
	d.t.Helper()
	must(d.t, json.Unmarshal([]byte(d.call(201, "POST /v1/jobs", request)), &job))
	return job
}

func TestEveryRouteAnswersAsOpenAPISays(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	b := newBench(l, "power: [/bin/true]", "--web", "127.0.0.1:0")
	d := describe(b.service)
	me, err := user.Current()
	must(t, err)

	d.tryJobs(b.service, me.Username)
	d.tryFiles()
	d.tryHost()
	d.call(201, "POST /v1/web/links", "")
	d.call(204, "POST /v1/web/logout", "")
	token := fmt.Sprintf(`{"user":%q,"name":"ci"}`, me.Username)
	d.call(201, "POST /v1/tokens", token)
	d.call(200, "GET /v1/tokens", "")
	d.call(204, "POST /v1/tokens/revoke", token)
	d.call(404, "POST /v1/tokens/revoke", token)
	d.call(200, "GET /v1/backup", "")
	for untried := range d.untried {
		t.Errorf("this test has not tried %s", untried)
	}
}

// tryJobs leaves a lease of bert running.
func (d *described) tryJobs(s *service, me string) {
	array := d.submit(`{"name":"sweep","command":["echo","hello"],"array":"1-2%1","devices":[{"class":"card","where":["soc=stm32"]}],"time":"1h"}`)
	last := d.submit(fmt.Sprintf(`{"command":["false"],"env":{"A":"b"},"after":[{"job":%d,"on":"success"}],"retries":0}`, array.ID))
	s.reaches(last, jobs.Failed)
	lease := s.reaches(d.submit(`{"lease":"1h","devices":[{"class":"card","ids":["bert"]}],"client_timeout":"1h"}`), jobs.Running)
	waiting := d.submit(`{"command":["true"],"devices":[{"class":"card","count":2}]}`)
	d.submit(`{"name":"other","command":["true"],"devices":[{"class":"card","count":2}]}`)
	d.call(400, "POST /v1/jobs", `{}`)

	wantIn(d.t, d.call(200, "GET /v1/jobs", ""), `"progress"`, `"point"`, `"exit_code"`, `"expires"`)
	wantIn(d.t, d.call(200, "GET /v1/jobs?limit=1&newest=true&fold=true&ended=5&user="+me, ""), `"next"`, `"totals"`)
	d.call(200, fmt.Sprintf("GET /v1/jobs?array=%d&from=1&state=finished,failed&name=sweep&project=", array.ID), "")
	d.call(200, fmt.Sprintf("GET /v1/jobs/%d?after=1&wait=1s", lease.ID), "")
	d.call(404, "GET /v1/jobs/999", "")
	d.call(200, fmt.Sprintf("GET /v1/jobs/%d/output?attempt=1&stream=stdout&offset=0", array.ID+1), "")
	d.call(101, fmt.Sprintf("POST /v1/jobs/%d/streams/output?attempt=1", lease.ID), "")
	d.call(200, fmt.Sprintf("POST /v1/jobs/%d/extend", lease.ID), `{"by":"10m"}`)
	d.call(204, fmt.Sprintf("POST /v1/jobs/%d/heartbeat", lease.ID), "")
	d.call(200, fmt.Sprintf("POST /v1/jobs/%d/kill", waiting.ID), `{"interrupt":true}`)
	d.call(200, "POST /v1/jobs/kill", `{"states":["waiting"],"name":"other"}`)
	d.call(200, fmt.Sprintf("GET /v1/top?job=%d&agent=only&user=%s", lease.ID, me), "")
	wantIn(d.t, d.call(200, "GET /v1/usage?from=2020-01-01&to=2999-12-31&by=day,user,class&class=card&project=&user="+me, ""), `"period"`)
}

func (d *described) tryFiles() {
	const content = "hello"
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	manifest := fmt.Sprintf(`{"name":"a","kind":"file","mode":420,"size":%d,"sha256":%q}`+"\n", len(content), sum)
	wantIn(d.t, d.call(200, "POST /v1/files", manifest), sum)
	var archive strings.Builder
	w := tar.NewWriter(&archive)
	must(d.t, w.WriteHeader(&tar.Header{Name: sum, Mode: 0o644, Size: int64(len(content))}))
	_, err := io.WriteString(w, content)
	must(d.t, errors.Join(err, w.Close()))
	d.call(204, "POST /v1/files/content", archive.String())
}

func (d *described) tryHost() {
	const host = " /v1/agents/only"
	d.call(204, "POST /v1/power", `{"device":"ernie","action":"on"}`)
	d.call(200, "POST"+host+"/devices/bert/cordon", `{"reason":"it smokes"}`)
	d.call(201, "POST"+host+"/reservations", `{"reservation":{"id":"mine","class":"card","users":["nobody"],"lend":true}}`)
	d.call(202, "POST"+host+"/reclaims", `{"reservation":"mine","hold":"1m"}`)
	d.call(200, "POST"+host+"/drain", `{"reason":"new fans"}`)
	for _, path := range []string{" /v1/agents", " /v1/nodes", host + "/figures", host + "/reservations", host + "/devices/bert/history"} {
		d.call(200, "GET"+path, "")
	}
	for _, path := range []string{"/undrain", "/reservations/mine/cancel", "/devices/bert/uncordon"} {
		d.call(204, "POST"+host+path, "")
	}
	d.call(200, "GET"+host+"/reservations", "")
	d.call(404, "GET /v1/agents/other/figures", "")
}

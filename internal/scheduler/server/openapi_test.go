package server

import (
	"encoding"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/hostapi"
	"github.com/hotbay/hotbay/internal/jobs"
)

const openAPIPath = "../../../docs/schema/openapi.yaml"

var update = flag.Bool("update", false, "write the schemas of "+openAPIPath+" from the Go types")

// The documents that routes name. The types inside them follow by themselves.
var (
	requests = []any{
		jobs.Request{}, jobs.Filter{}, jobs.KillRequest{}, jobs.Extension{}, jobs.PowerRequest{}, jobs.DrainRequest{}, jobs.Token{},
		hostapi.Cordon{}, hostapi.Reserve{}, hostapi.Reclaim{},
	}
	answers = []any{
		jobs.Job{}, jobs.List{}, jobs.Killings{}, jobs.Upload{}, jobs.Usage{}, jobs.Top{}, jobs.Cluster{}, jobs.HostFigures{},
		jobs.Nodes{}, jobs.Node{}, jobs.WebLink{}, jobs.Token{}, jobs.Tokens{}, jobs.Refusal{},
		hostapi.Cordoned{}, hostapi.History{}, hostapi.Reservations{}, hostapi.Reserved{}, hostapi.Reclaiming{},
	}
)

// requiredInRequests is by type. An answer's required fields are those that it never leaves out.
var requiredInRequests = map[string][]string{
	"api.Request": {"class"}, "api.SlurmJob": {"partition"}, "jobs.Dependency": {"job"}, "jobs.Extension": {"by"},
	"jobs.PowerRequest": {"device", "action"}, "jobs.Token": {"user", "name"}, "hostapi.Reserve": {"reservation"},
}

// specialSchemas say more than a type's kind does.
var specialSchemas = map[reflect.Type]string{
	reflect.TypeFor[time.Time]():       `{type: string, format: date-time}`,
	reflect.TypeFor[jobs.Day]():        `{type: string, format: date}`,
	reflect.TypeFor[api.Duration]():    `{type: string, examples: [1m30s]}`,
	reflect.TypeFor[api.Constraint]():  `{type: string, examples: [rack=r1]}`,
	reflect.TypeFor[jobs.Array]():      `{type: string, examples: [1-200%10]}`,
	reflect.TypeFor[api.Amount]():      `{type: [number, string]}`,
	reflect.TypeFor[jobs.State]():      enum(jobs.Waiting, jobs.Starting, jobs.Running, jobs.Finished, jobs.Failed, jobs.Killed),
	reflect.TypeFor[jobs.Condition]():  enum(jobs.OnSuccess, jobs.OnFailure, jobs.OnEither),
	reflect.TypeFor[api.PowerAction](): enum(api.PowerOn, api.PowerOff, api.PowerCycle),
}

func enum[T ~string](values ...T) string {
	var quoted []string
	for _, value := range values {
		quoted = append(quoted, fmt.Sprintf("%q", value))
	}
	return "{type: string, enum: [" + strings.Join(quoted, ", ") + "]}"
}

// schemas has the YAML of each struct by its name. As part of a request, a struct has a
// schema of its own, since the server then fills in defaults and refuses unknown fields.
type schemas map[string]string

func (s schemas) of(t reflect.Type, inRequest bool) string {
	if special, is := specialSchemas[t]; is {
		return special
	}
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return s.of(t.Elem(), inRequest)
	case kind == reflect.String, t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return "{type: string}"
	case kind == reflect.Bool:
		return "{type: boolean}"
	case kind == reflect.Float64:
		return "{type: number}"
	case reflect.Zero(t).CanInt():
		return "{type: integer}"
	case reflect.Zero(t).CanUint():
		return "{type: integer, minimum: 0}"
	case kind == reflect.Slice:
		return "{type: array, items: " + s.of(t.Elem(), inRequest) + "}"
	case kind == reflect.Map:
		return "{type: object, additionalProperties: " + s.of(t.Elem(), inRequest) + "}"
	default:
		return `{$ref: "#/components/schemas/` + s.define(t, inRequest) + `"}`
	}
}

func (s schemas) define(t reflect.Type, inRequest bool) (name string) {
	var properties strings.Builder
	var required []string
	for _, field := range reflect.VisibleFields(t) {
		key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if key == "" || key == "-" {
			continue
		}
		schema := s.of(field.Type, inRequest)
		if options == "" {
			required = append(required, key)
		}
		if options == "" && field.Type.Kind() == reflect.Map { // one that was never made
			schema = strings.Replace(schema, "object", `[object, "null"]`, 1)
		}
		fmt.Fprintf(&properties, "        %q: %s\n", key, schema)
	}
	name = t.String()
	head := "      type: object\n"
	if inRequest {
		required = requiredInRequests[name]
		name += "Input"
		head += "      additionalProperties: false\n"
	}
	if len(required) > 0 {
		head += `      required: ["` + strings.Join(required, `", "`) + "\"]\n"
	}
	s[name] = "    " + name + ":\n" + head + "      properties:\n" + properties.String()
	return name
}

func readOpenAPI(t *testing.T) string {
	t.Helper()
	data, err := os.ReadFile(openAPIPath)
	must(t, err)
	return string(data)
}

func TestOpenAPIHasTheFieldsOfTheTypes(t *testing.T) {
	const start = "\n  schemas:\n"
	all := schemas{}
	for _, document := range requests {
		all.define(reflect.TypeOf(document), true)
	}
	for _, document := range answers {
		all.define(reflect.TypeOf(document), false)
	}
	got := readOpenAPI(t)
	want, _, _ := strings.Cut(got, start)
	want += start
	for _, name := range slices.Sorted(maps.Keys(all)) {
		want += all[name]
	}
	if *update {
		must(t, os.WriteFile(openAPIPath, []byte(want), 0o644))
	} else if diff := cmp.Diff(got, want); diff != "" {
		t.Errorf("run go test ./internal/scheduler/server -run OpenAPI -update, which changes:\n%s", diff)
	}
	for _, ref := range regexp.MustCompile(`#/components/schemas/([\w.]+)`).FindAllStringSubmatch(want, -1) {
		if all[ref[1]] == "" {
			t.Errorf("%s is in neither of this test's lists of documents", ref[1])
		}
	}
}

func TestOpenAPIAndTheManualHaveTheRoutesOfTheServer(t *testing.T) {
	var document struct {
		Paths map[string]map[string]yaml.Node
	}
	must(t, yaml.Unmarshal([]byte(readOpenAPI(t)), &document))
	described := map[string]bool{}
	for path, item := range document.Paths {
		for key := range item {
			if key != "parameters" && key != "description" {
				described[strings.ToUpper(key)+" "+path] = true
			}
		}
	}
	served := new(Server).routes()
	if diff := cmp.Diff(slices.Sorted(maps.Keys(described)), slices.Sorted(maps.Keys(served))); diff != "" {
		t.Errorf("only in OpenAPI (-), and only in the server (+):\n%s", diff)
	}

	manual, err := os.ReadFile("../../../docs/reference/api.md")
	must(t, err)
	for pattern := range served {
		inManual := regexp.MustCompile(`\{\w+\}`).ReplaceAllStringFunc(pattern, func(part string) string {
			return strings.ToUpper(strings.Trim(part, "{}"))
		})
		if !strings.Contains(string(manual), "`"+inManual+"`") {
			t.Errorf("docs/reference/api.md lacks `%s`", inManual)
		}
	}
	for pattern := range lists {
		if served[pattern] == nil {
			t.Errorf("%s takes turns, and is no route", pattern)
		}
	}
}

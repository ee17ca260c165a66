// Package manual keeps the schemas and the examples under docs true to the code.
package manual

import (
	"bytes"
	"encoding"
	"encoding/json"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func schemaOf(t *testing.T, name string) *jsonschema.Schema {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile("../../docs/schema/" + name + ".json")
	must(t, err)
	return schema
}

// validate takes YAML, and so JSON too.
func validate(t *testing.T, schema *jsonschema.Schema, text string) error {
	t.Helper()
	var document any
	must(t, yaml.Unmarshal([]byte(text), &document))
	data, err := json.Marshal(document)
	must(t, err)
	document, err = jsonschema.UnmarshalJSON(bytes.NewReader(data))
	must(t, err)
	return schema.Validate(document)
}

func resolved(s *jsonschema.Schema) *jsonschema.Schema {
	for s.Ref != nil {
		s = s.Ref
	}
	return s
}

func TestTheSchemasHaveTheFieldsOfTheTypes(t *testing.T) {
	comparison{t, true}.compare("spec", schemaOf(t, "spec"), reflect.TypeFor[api.Spec]())
	comparison{t, false}.compare("report", schemaOf(t, "report"), reflect.TypeFor[api.Report]())
}

type comparison struct {
	*testing.T
	// strict is true for a format whose reader refuses unknown fields.
	strict bool
}

func (c comparison) compare(path string, s *jsonschema.Schema, goType reflect.Type) {
	if s = resolved(s); goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	want := map[reflect.Kind]string{
		reflect.Bool: "boolean", reflect.String: "string", reflect.Int: "integer", reflect.Int64: "integer", reflect.Uint64: "integer",
		reflect.Float64: "number", reflect.Slice: "array", reflect.Map: "object", reflect.Struct: "object",
	}[goType.Kind()]
	if goType.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		want = "string"
	} else if goType == reflect.TypeFor[api.Amount]() {
		want = "number string"
	}
	switch {
	case s.Types == nil || strings.Join(s.Types.ToStrings(), " ") != want:
		c.Errorf("%s: its type is not %s", path, want)
	case want == "array":
		c.compare(path+"[]", s.Items2020, goType.Elem())
	case goType.Kind() == reflect.Map:
		c.compare(path+".*", s.AdditionalProperties.(*jsonschema.Schema), goType.Elem())
	case want == "object":
		c.compareFields(path, s, goType)
	}
}

func (c comparison) compareFields(path string, s *jsonschema.Schema, goType reflect.Type) {
	if (s.AdditionalProperties == false) != c.strict {
		c.Errorf("%s: the schema and the reader differ on unknown fields", path)
	}
	extra := maps.Clone(s.Properties)
	for _, field := range reflect.VisibleFields(goType) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if delete(extra, name); name == "" || name == "-" {
			continue
		} else if s.Properties[name] == nil {
			c.Errorf("%s: the schema lacks %s", path, name)
			continue
		} else if always := options == ""; slices.Contains(s.Required, name) != always {
			c.Errorf("%s.%s: whether it is required should be %t", path, name, always)
		}
		c.compare(path+"."+name, s.Properties[name], field.Type)
	}
	for name := range extra {
		c.Errorf("%s: the code lacks %s", path, name)
	}
}

// The config has no Go type to compare with, but its reader lists the keys where it meets an unknown one.
func TestTheSchemaHasTheKeysOfTheConfig(t *testing.T) {
	var walk func(s *jsonschema.Schema, before, after string)
	walk = func(s *jsonschema.Schema, before, after string) {
		s = resolved(s)
		for _, variant := range s.OneOf {
			walk(variant, before, after)
		}
		if s.Items2020 != nil {
			walk(s.Items2020, before+"[", "]"+after)
		}
		if each, isTable := s.AdditionalProperties.(*jsonschema.Schema); isTable {
			walk(each, before+"{a: ", "}"+after)
		}
		if s.Properties == nil {
			return
		}
		probe := before + "{"
		for _, key := range s.Required {
			if fixed := s.Properties[key].Const; fixed != nil {
				probe += key + ": " + (*fixed).(string) + ", "
			} else {
				probe += key + ": /a, "
			}
		}
		probe += "zzzzzz: 1}" + after
		want := "the keys here are " + strings.Join(slices.Sorted(maps.Keys(s.Properties)), ", ") + "\n"
		if _, err := config.Parse("probe", []byte(probe)); err == nil || !strings.Contains(err.Error()+"\n", want) || s.AdditionalProperties != false {
			t.Errorf("for %s the schema says that %sand the code says %v", probe, want, err)
		}
		for key, property := range s.Properties {
			walk(property, before+"{"+key+": ", "}"+after)
		}
	}
	walk(schemaOf(t, "config"), "", "")
}

func TestTheSchemasAndTheReadersAgreeOnValues(t *testing.T) {
	shipped, err := os.ReadFile("../../packaging/config.yaml")
	must(t, err)
	configs := schemaOf(t, "config")
	for text, valid := range map[string]bool{
		"": true, string(shipped): true, "version: 2": false, "classes:": true,
		"max_pids: 4194304": true, "max_pids: 4194305": false, "max_pids: 0": false,
		"isolation: none": true, "isolation: false": false, "run_dir: run": false,
		"idle_timeout: 5mins": true, "idle_timeout: 5": false, "report_budget: 1MiB": true, "report_budget: 1.5M": true, "report_budget: 1XB": false,
		"classes: {a: {shares: 1000}}": true, "classes: {a: {shares: 1001}}": false, "classes: {a: {}}": false, "classes: {a b: {glob: /a}}": false,
		"classes: {a: {udev: {subsystem: tty, attrs: {idVendor: 0403}}}}": true, "classes: {a: {glob: /a, udev: {subsystem: tty}}}": false,
		"plugins: [{builtin: cdi, dirs: [/a]}]": true, "plugins: [{builtin: amd, smi: /a}]": false, "plugins: [{builtin: intel}]": false,
		"slurm: {node: a, policy: hold-back}": true, "slurm: {node: a, policy: wait}": false, "offers: {host: true}": true, "offers: 1": false,
		"reservations: [{node: true, users: [a], max_wait: 0, until: 2099-03-01}]": true,
	} {
		if _, err := config.Parse("config", []byte(text)); (err == nil) != valid || (validate(t, configs, text) == nil) != valid {
			t.Errorf("%s: the reader says %v, and the schema %v", text, err, validate(t, configs, text))
		}
	}
	specs := schemaOf(t, "spec")
	for fields, valid := range map[string]bool{
		`"time_limit":"1m30s"`: true, `"time_limit":90`: false, `"time_limit":"-1s"`: false, `"env":{"a=b":"c"}`: false,
		`"devices":[{"class":"a","count":10000}]`: true, `"devices":[{"class":"a","count":10001}]`: false, `"devices":[{"class":"a","count":0}]`: false,
		`"devices":[{"class":"a","ids":[]}]`: false, `"devices":[{"class":"a","ids":["b","b"]}]`: false, `"devices":[{"class":"a/b"}]`: false,
		`"slurm":{"partition":"a"}`: true, `"slurm":{}`: false, `"slurm":{"partition":"a","nodes":-1}`: false,
	} {
		text := `{"version":1,"command":["true"],` + fields + "}"
		if _, err := api.ParseSpec([]byte(text)); (err == nil) != valid || (validate(t, specs, text) == nil) != valid {
			t.Errorf("%s: the reader says %v, and the schema %v", text, err, validate(t, specs, text))
		}
	}
}

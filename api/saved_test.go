package api_test

import (
	"encoding/binary"
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/hotbay/hotbay/api"
)

func wide(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

// asJSON makes a parser's result comparable.
func asJSON[T any](parse func([]byte) (T, error)) func(string) (string, error) {
	return func(text string) (string, error) {
		result, err := parse([]byte(text))
		data, _ := json.Marshal(result)
		return string(data), err
	}
}

func parseInventory(data []byte) (api.Inventory, error) { return api.ParseInventory(data, sofar) }

func TestDocumentsAsPeopleSaveThem(t *testing.T) {
	for clean, parse := range map[string]func(string) (string, error){
		"{\"version\":1,\n\"command\":[\"echo\",\"é😀\"]}\n":                asJSON(api.ParseSpec),
		"{\"version\":1,\n\"type\":\"interrupt\",\"task\":\"é\"}\n":        asJSON(api.ParseMessage),
		"{\"version\":1,\n\"env\":{\"A\":\"é\"}}\n":                        asJSON(api.ParsePreparation),
		"{\"version\":1,\n\"devices\":[{\"id\":\"a\",\"class\":\"c\"}]}\n": asJSON(parseInventory),
		"fpga:{a,b}\ncpus:7\nrack:r2\n":                                    asJSON(parseInventory),
		"\n":                                                               asJSON(api.ParsePreparation),
	} {
		want, err := parse(clean)
		if err != nil {
			t.Fatal(err)
		}
		crlf := strings.ReplaceAll(clean, "\n", "\r\n")
		for name, text := range map[string]string{
			"BOM": "\ufeff" + clean, "CRLF": crlf, "CR": strings.ReplaceAll(clean, "\n", "\r"), "no last newline": strings.TrimSpace(clean),
			"blank lines": "\n \n" + strings.ReplaceAll(clean, "\n", " \t\n\n"),
			"UTF-16LE":    wide(binary.LittleEndian, "\ufeff"+crlf), "UTF-16BE": wide(binary.BigEndian, "\ufeff"+crlf),
		} {
			if got, err := parse(text); got != want || err != nil {
				t.Errorf("%q with %s: got %s, %v", clean, name, got, err)
			}
		}
		for _, text := range []string{wide(binary.LittleEndian, clean), clean + "\xe9"} {
			if _, err := parse(text); err == nil || !strings.Contains(err.Error(), "not UTF-8") {
				t.Errorf("%q: got %v", text, err)
			}
		}
	}
}

func TestDurationsInEverySpelling(t *testing.T) {
	const refused = time.Duration(-1)
	for text, want := range map[string]time.Duration{
		"2s": 2 * time.Second, "2secs": 2 * time.Second, "2 Seconds": 2 * time.Second, " 2S ": 2 * time.Second, "0": 0,
		"1m30s": 90 * time.Second, "1.5mins": 90 * time.Second, "2hrs": 2 * time.Hour, "1d": 24 * time.Hour, "2weeks": 14 * 24 * time.Hour,
		"2": refused, "1M": refused, "1 5s": refused, "1,5s": refused, "1:30": refused, "0x10secs": refused, "NaNs": refused, "99999weeks": refused, "": refused,
	} {
		got := api.Duration(refused)
		if err := got.UnmarshalText([]byte(text)); time.Duration(got) != want || (err != nil) != (want == refused) {
			t.Errorf("%q: got %s, %v", text, time.Duration(got), err)
		}
	}
}

func TestASlipInASpecIsExplained(t *testing.T) {
	for fields, want := range map[string]string{
		`"Command":["a"]`:                    "Command: unknown field; did you mean command? the fields here are ",
		`"comand":["a"]`:                     "did you mean command?",
		`"bestEffort":true`:                  "did you mean best_effort?",
		`"devices":[{"class":"c","id":"a"}]`: "devices[0].id: unknown field; did you mean ids?",
		`"devices":[{"calss":"c"}]`:          "did you mean class?",
		`"gpus":2`:                           "unknown field; the fields here are ",
		"\n“user”:1":                         `(line 2, at "“user”:1}")`,
	} {
		if _, err := api.ParseSpec([]byte(`{"version":1,` + fields + `}`)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
	}
}

func TestAmbiguousPluginOutputIsNotGuessedAt(t *testing.T) {
	for output, want := range map[string]string{
		"mem:40GiB":     `mem: "40GiB" has a unit: give a bare number, which for mem and disk is MiB`,
		"disk:40GiB":    "has a unit",
		"gpus:two":      "neither a number",
		"CPUS:7":        "did you mean cpus?",
		"idVendor:0403": "0403 could be an amount or an attribute",

		`{"version":1,"resources":{"mem":"40GiB"}}`: `resources.mem: "40GiB" has a unit`,
		`{"version":1,"resources":{"Mem":40960}}`:   "did you mean mem?",
		`{"version":1,"resources":{"mem":null}}`:    "resources.mem: expected a value, got null",
		`{"version":1,"device":[]}`:                 "did you mean devices?",
	} {
		if _, err := parseInventory([]byte(output)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", output, err, want)
		}
	}
}

func TestASizeIsNeverComparedWithABareNumber(t *testing.T) {
	for _, op := range []string{"=%", "!=%", ">=%", " in (%)"} {
		for have, want := range map[string]string{"40GiB": "40960", "40960": "40GiB"} {
			r := request(t, "gpu,memory"+strings.Replace(op, "%", want, 1))
			if err := r.Check(gpu("g", have, 0, "")); err == nil || !strings.Contains(err.Error(), "only one of them has a unit") {
				t.Errorf("%s for %s: got %v", r.Where, have, err)
			}
		}
	}
}

package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"
)

const everyPolicyKey = `version: 1
admins: [root, "@wheel"]
projects:
  vision: {members: [alice], weight: 2, priority: 1}
users:
  alice: {weight: 0.5}
half_life: 24h
promote_after: 90s
lost_after: 15m
`

func bigEndian(text string) (data []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		data = append(data, byte(unit>>8), byte(unit))
	}
	return data
}

// readsAlike also tries text with each pair of spellings swapped.
func readsAlike[T Config | Policy](t *testing.T, parse func(string, []byte) (T, error), text string, spellings ...[2]string) {
	t.Helper()
	want, err := parse("f", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	forms := map[string]string{
		"BOM and CRLF": "\ufeff" + crlf, "UTF-16BE": string(bigEndian("\ufeff" + crlf)), "CR": strings.ReplaceAll(text, "\n", "\r"),
		"blank lines": "\n\n" + strings.ReplaceAll(text, "\n", "  \n \n"), "no last newline": strings.TrimSpace(text),
	}
	for _, pair := range spellings {
		if forms[pair[1]] = strings.Replace(text, pair[0], pair[1], 1); forms[pair[1]] == text {
			t.Fatalf("there is no %s", pair[0])
		}
	}
	for name, form := range forms {
		if got, err := parse("f", []byte(form)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestOtherSpellingsGiveTheSameConfig(t *testing.T) {
	readsAlike(t, Parse, strings.Replace(everyKey, "subsystem: pci", "action: add", 1), [][2]string{
		{"0403", `"0403"`}, {"none", "None"}, {"enabled: false", "enabled: FALSE"}, {"offers: false", "offers: False"}, {"amd", "AMD"},
		{"2s", "2secs"}, {"2s", "2 Seconds"}, {"512KiB", "512 kib"}, {"version: 1", `version: "1"`}, {"action: add", "ACTION: Add"},
	}...)
}

func TestOtherSpellingsGiveTheSamePolicy(t *testing.T) {
	readsAlike(t, ParsePolicy, everyPolicyKey, [][2]string{{"24h", "1days"}, {"90s", "1.5mins"}, {"weight: 2", `weight: "2.0"`}}...)
}

func TestSlipsAreExplained(t *testing.T) {
	const card = "classes:\n  card:\n    udev: "
	for text, want := range map[string]string{
		"clases: {}":                    "f:1: clases: unknown key; did you mean classes? the keys here are ",
		"Classes: {}":                   "did you mean classes?",
		"idleTimeout: 1m":               "did you mean idle_timeout?",
		"colour: red":                   "unknown key; the keys here are ",
		card + "{subsytem: tty}":        "f:3: classes.card.udev.subsytem: unknown key; did you mean subsystem?",
		"version:\u00a01\nmax_pids: 9":  "line 1 has a no-break space",
		"```yaml\nversion: 1\n```":      "remove the lines of backquotes",
		"idle_timeout: 1M":              "expected a duration",
		"report_budget: 40960":          "expected a size",
		"version: 1\n# caf\xe9\n":       "f:2: this is not UTF-8 text",
		string(bigEndian("version: 1")): "f:1: this is not UTF-8 text",

		card + "{subsystem: tty, attrs: {idVendor: 403}}":     "four hexadecimal digits",
		card + "{subsystem: tty, attrs: {product: “Reader”}}": `f:3: classes.card.udev.attrs.product: it has a typographic quote or an invisible character, "\u201c"`,
		card + "{subsystem: tty\u00a0}":                       "invisible character",
		"classes:\n\u00a0\u00a0card: {shares: 2}":             "invisible character",
		"classes: {a: &a {shares: 2}, b: {<<: *a}}":           "merging is not supported",
	} {
		if _, err := Parse("f", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

// repeated has n entries, in each of which # stands for its number.
func repeated(n int, entry string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(strings.ReplaceAll(entry, "#", fmt.Sprint(i)))
	}
	return text.String()
}

func TestAConfigAtItsLimitsIsRead(t *testing.T) {
	text := "offers: true\nclasses:\n" + repeated(maxClasses, "  c#: {glob: /dev/c#}\n") + "plugins:\n" + repeated(maxPlugins, "- exec: /p#\n") +
		"reservations:\n" + repeated(maxReservations, "- {devices: [d#], users: [u#]}\n")
	if c, err := Parse("f", []byte(text)); err != nil || len(c.Chain.Classes) != maxClasses || len(c.Reservations) != maxReservations {
		t.Errorf("got %d classes and %d reservations, %v", len(c.Chain.Classes), len(c.Reservations), err)
	}
}

func TestAConfigPastALimitIsRefusedBriefly(t *testing.T) {
	for text, want := range map[string]string{
		"classes:\n" + repeated(maxClasses+1, "  c#: {shares: 2}\n"):    "classes.c1000: too many classes: the limit is 1000",
		"plugins:\n" + repeated(maxPlugins+1, "- exec: /p#\n"):          "plugins: it has 101 entries, and the limit is 100",
		"reservations:\n" + repeated(maxReservations+1, "- {id: r#}\n"): "the limit is 2000",
		repeated(50_000, "key#: 1\n"):                                   "f: and 49980 more",
		"owners: &a [*a]":                                               "with its aliases written out",
		"owners: " + strings.Repeat("[", 100_000):                       "exceeded max depth",
		"#" + strings.Repeat(" ", maxSize):                              "is larger than 1048576 bytes",

		"classes:\n  a: &a {udev: {attrs: {" + repeated(10_000, "k#: v,") + "}}}\n" + repeated(10_000, "  c#: *a\n"): "larger than 2 MiB",
	} {
		path := filepath.Join(t.TempDir(), "f")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 20_000 {
			t.Errorf("%.40q: got %.300v, want %q", text, err, want)
		}
	}
}

// fuzzFile checks that an error names the file, and that a byte-order mark changes nothing.
func fuzzFile[T Config | Policy](f *testing.F, parse func(string, []byte) (T, error), seeds ...string) {
	f.Helper()
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, err := parse("f", []byte(text))
		if err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("got %v", err)
		} else if err != nil || strings.HasPrefix(text, "\ufeff") || strings.ToValidUTF8(text, "") != text {
			return
		}
		if got, err := parse("f", bigEndian("\ufeff"+text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("as UTF-16: got %+v and %v, want %+v", got, err, want)
		}
	})
}

func FuzzConfig(f *testing.F) {
	fuzzFile(f, Parse, everyKey, "slurm: {node: n, lend: true, max_wait: 0s, partitions: [a]}\noffers: {roles: {a: b}}",
		"reservations: [{class: a, users: [b], from: 2030-01-01 09:00}, {node: true, roles: [c]}]")
}

func FuzzPolicy(f *testing.F) { fuzzFile(f, ParsePolicy, everyPolicyKey) }

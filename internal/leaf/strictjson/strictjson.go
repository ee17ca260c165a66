// Package strictjson decodes a JSON document, and refuses what
// encoding/json would let pass: unknown, repeated or differently cased keys,
// a null in place of a list item or map value, and text after the document.
// Each error starts with the path of the value at fault.
package strictjson

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hotbay/hotbay/internal/leaf/spelling"
	"github.com/hotbay/hotbay/internal/leaf/text"
)

// maxEntries is for each list and object. Two bytes of JSON can make a struct of
// hundreds, so the size of a document does not bound its memory well.
const maxEntries = 100_000

// VersionError is a document of another version.
type VersionError struct {
	Got  string
	Want int
}

func (e *VersionError) Error() string {
	return fmt.Sprintf("version: got %.20s, and this release reads only %d", e.Got, e.Want)
}

// Unmarshal decodes data into the struct at v, which has a "version" field.
func Unmarshal[T any](data []byte, version int, v *T) error {
	data, err := object(data)
	if err != nil {
		return err
	}
	// The version goes first: a later one explains any unknown field.
	var head struct{ Version json.RawMessage }
	switch err := json.Unmarshal(data, &head); {
	case err != nil:
		return err
	case head.Version == nil:
		return fmt.Errorf(`version: missing; add "version":%d`, version)
	case string(head.Version) != fmt.Sprint(version):
		return &VersionError{string(head.Version), version}
	}
	return decode(data, v)
}

// Decode is Unmarshal for a document that has no version.
func Decode[T any](data []byte, v *T) error {
	data, err := object(data)
	if err != nil {
		return err
	}
	return decode(data, v)
}

// Text returns data as UTF-8, less any byte-order mark.
func Text(data []byte) ([]byte, error) {
	if data = text.Decode(data); !text.Valid(data) {
		return nil, errors.New("it is not UTF-8 text, nor UTF-16 with a byte-order mark")
	}
	return data, nil
}

// object returns data as UTF-8, if it is one JSON object.
func object(data []byte) ([]byte, error) {
	text, err := Text(data)
	if err != nil {
		return nil, err
	} else if len(bytes.TrimSpace(text)) == 0 {
		return nil, errors.New("it is empty")
	}
	err = json.Unmarshal(text, new(struct{}))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, syntaxError(text, syntax)
	} else if err != nil {
		return nil, errors.New("expected a JSON object")
	}
	return text, nil
}

// syntaxError shows the place, since encoding/json names only one byte of it.
func syntaxError(text []byte, err *json.SyntaxError) error {
	at := max(int(err.Offset)-1, 0)
	rest, _, _ := bytes.Cut(text[at:], []byte("\n"))
	return fmt.Errorf("not JSON, at byte %d (line %d, at %.20q): %w", err.Offset, 1+bytes.Count(text[:at], []byte("\n")), rest, err)
}

func decode[T any](data []byte, v *T) error {
	c := checker{json.NewDecoder(bytes.NewReader(data)), data}
	if err := c.check(reflect.TypeFor[T](), ""); err != nil {
		return err
	}
	return json.Unmarshal(data, v)
}

// checker walks once over a document whose syntax is right.
type checker struct {
	*json.Decoder
	data []byte
}

// peek returns the first byte of the next value.
func (c checker) peek() byte { return bytes.TrimLeft(c.data[c.InputOffset():], " \t\r\n,:")[0] }

// check reads the next value, which is to be a t.
func (c checker) check(t reflect.Type, path string) error {
	first := c.peek()
	if t.Kind() == reflect.Pointer && first != 'n' {
		return c.check(t.Elem(), path)
	}
	custom := reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) || isText(t)
	isObject, isList := t.Kind() == reflect.Map || t.Kind() == reflect.Struct && !custom, t.Kind() == reflect.Slice && !custom
	switch {
	case isObject && first == '{':
		return c.checkObject(t, path)
	case isList && first == '[':
		return c.checkList(t, path)
	}
	var value json.RawMessage
	if err := c.Decode(&value); err != nil {
		return err
	} else if isObject || isList || first == 'n' {
		return mismatch(value, t, path)
	}
	err := json.Unmarshal(value, reflect.New(t).Interface())
	if _, wrongType := errors.AsType[*json.UnmarshalTypeError](err); wrongType {
		return mismatch(value, t, path)
	} else if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// skip reads a bracket or a null.
func (c checker) skip() error {
	_, err := c.Token()
	return err
}

func (c checker) checkList(t reflect.Type, path string) error {
	if err := c.skip(); err != nil {
		return err
	}
	for i := 0; c.More(); i++ {
		if i == maxEntries {
			return tooMany(path)
		} else if err := c.check(t.Elem(), path+"["+strconv.Itoa(i)+"]"); err != nil {
			return err
		}
	}
	return c.skip()
}

func tooMany(path string) error {
	return fmt.Errorf("%s: too many entries: the limit is %d", path, maxEntries)
}

func (c checker) checkObject(t reflect.Type, path string) error {
	if err := c.skip(); err != nil {
		return err
	}
	seen := map[string]bool{}
	for c.More() {
		token, err := c.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		at := strings.TrimPrefix(fmt.Sprintf("%s.%.80s", path, key), ".")
		if seen[key] {
			return fmt.Errorf("%s: given twice", at)
		} else if len(seen) == maxEntries {
			return tooMany(path)
		}
		seen[key] = true

		if t.Kind() == reflect.Map {
			err = c.check(t.Elem(), at)
		} else if known := fields(t); known[key] == nil {
			names := slices.Sorted(maps.Keys(known))
			err = fmt.Errorf("%s: unknown field; %sthe fields here are %s", at, spelling.Suggest(key, names), strings.Join(names, ", "))
		} else if c.peek() == 'n' {
			err = c.skip()
		} else {
			err = c.check(known[key], at)
		}
		if err != nil {
			return err
		}
	}
	return c.skip()
}

// fieldsOf has the result of fields for each type.
var fieldsOf sync.Map

func fields(t reflect.Type) map[string]reflect.Type {
	stored, _ := fieldsOf.Load(t)
	if byName, ok := stored.(map[string]reflect.Type); ok {
		return byName
	}
	byName := map[string]reflect.Type{}
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		byName[name] = f.Type
	}
	fieldsOf.Store(t, byName)
	return byName
}

func isText(t reflect.Type) bool {
	return t == reflect.TypeFor[[]byte]() || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func mismatch(data json.RawMessage, t reflect.Type, path string) error {
	want := "a whole number"
	switch kind := t.Kind(); {
	case kind == reflect.String, isText(t):
		want = "a string"
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
		want = "a value"
	case kind == reflect.Bool:
		want = "true or false"
	case kind == reflect.Float64:
		want = "a number"
	case kind == reflect.Slice:
		want = "a list"
	case kind == reflect.Struct, kind == reflect.Map:
		want = "an object"
	}
	return fmt.Errorf("%s: expected %s, got %.40s", cmp.Or(path, "top level"), want, data)
}

// Package strictjson decodes a versioned JSON document, and refuses what
// encoding/json would let pass: unknown, repeated or differently cased keys,
// a null in place of a list item or map value, and text after the document.
// Each error starts with the path of the value at fault.
package strictjson

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"
)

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
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if len(bytes.TrimSpace(data)) == 0 {
		return errors.New("it is empty")
	}
	if !utf8.Valid(data) {
		return errors.New("it is not UTF-8 text")
	}
	// The version goes first: a later one explains any unknown field.
	var head struct{ Version json.RawMessage }
	var syntax *json.SyntaxError
	switch err := json.Unmarshal(data, &head); {
	case errors.As(err, &syntax):
		return fmt.Errorf("not JSON, at byte %d: %w", syntax.Offset, err)
	case err != nil:
		return errors.New("expected a JSON object")
	case head.Version == nil:
		return fmt.Errorf(`version: missing; add "version":%d`, version)
	case string(head.Version) != fmt.Sprint(version):
		return &VersionError{string(head.Version), version}
	}
	if err := check(data, reflect.TypeFor[T](), ""); err != nil {
		return err
	}
	return json.Unmarshal(data, v)
}

func check(data json.RawMessage, t reflect.Type, path string) error {
	if string(data) == "null" {
		return mismatch(data, t, path)
	}
	custom := reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) || isText(t)
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return check(data, t.Elem(), path)
	case kind == reflect.Struct && !custom, kind == reflect.Map:
		return checkObject(data, t, path)
	case kind == reflect.Slice:
		var items []json.RawMessage
		if json.Unmarshal(data, &items) != nil {
			return mismatch(data, t, path)
		}
		for i, item := range items {
			if err := check(item, t.Elem(), fmt.Sprintf("%s[%d]", path, i)); err != nil {
				return err
			}
		}
		return nil
	default:
		var wrongType *json.UnmarshalTypeError
		err := json.Unmarshal(data, reflect.New(t).Interface())
		if errors.As(err, &wrongType) {
			return mismatch(data, t, path)
		} else if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		return nil
	}
}

func checkObject(data json.RawMessage, t reflect.Type, path string) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	if open, err := dec.Token(); err != nil || open != json.Delim('{') {
		return mismatch(data, t, path)
	}
	seen := map[string]bool{}
	for dec.More() {
		token, err := dec.Token()
		if err != nil {
			return err
		}
		var value json.RawMessage
		if err := dec.Decode(&value); err != nil {
			return err
		}
		key, _ := token.(string)
		at := strings.TrimPrefix(fmt.Sprintf("%s.%.80s", path, key), ".")
		if seen[key] {
			return fmt.Errorf("%s: given twice", at)
		}
		seen[key] = true

		if t.Kind() == reflect.Map {
			err = check(value, t.Elem(), at)
		} else if known := fields(t); known[key] == nil {
			err = fmt.Errorf("%s: unknown field; the fields here are %s", at, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		} else if string(value) != "null" {
			err = check(value, known[key], at)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func fields(t reflect.Type) map[string]reflect.Type {
	byName := map[string]reflect.Type{}
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		byName[name] = f.Type
	}
	return byName
}

func isText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func mismatch(data json.RawMessage, t reflect.Type, path string) error {
	want := "a whole number"
	switch kind := t.Kind(); {
	case kind == reflect.String, isText(t):
		want = "a string"
	case kind == reflect.Bool:
		want = "true or false"
	case kind == reflect.Slice:
		want = "a list"
	case kind == reflect.Struct, kind == reflect.Map:
		want = "an object"
	}
	return fmt.Errorf("%s: expected %s, got %.40s", path, want, data)
}

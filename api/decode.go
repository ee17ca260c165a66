package api

import "github.com/hotbay/hotbay/api/internal/strictjson"

// Decode reads a JSON object that a person may have written, as strictly as
// [ParseSpec] does, into a struct whose fields all have a json tag. It takes
// UTF-8, and UTF-16 with a byte-order mark. Its errors name the field at fault.
func Decode[T any](data []byte, into *T) error { return strictjson.Decode(data, into) }

// Suggest returns such as "did you mean count? " if word looks like a slip for
// one of the choices, and else "".
func Suggest(word string, choices ...string) string { return strictjson.Suggest(word, choices) }

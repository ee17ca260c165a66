package strictjson

import (
	"errors"

	"github.com/hotbay/hotbay/internal/leaf/text"
)

// Text returns data as UTF-8, less any byte-order mark.
func Text(data []byte) ([]byte, error) {
	if data = text.Decode(data); !text.Valid(data) {
		return nil, errors.New("it is not UTF-8 text, nor UTF-16 with a byte-order mark")
	}
	return data, nil
}

package admission

import (
	"encoding"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"

	infer "github.com/google/jsonschema-go/jsonschema"
)

// SchemaFor infers the input schema of a Go type, as encoding/json reads it. A
// struct's fields are required unless tagged omitempty or omitzero, and a
// jsonschema tag describes one.
func SchemaFor[T any]() (json.RawMessage, error) {
	special := overrides{}
	if err := special.find(reflect.TypeFor[T]()); err != nil {
		return nil, fmt.Errorf("inferring a schema: %w", err)
	}
	schema, err := infer.For[T](&infer.ForOptions{TypeSchemas: special})
	if err != nil {
		return nil, fmt.Errorf("inferring a schema: %w", err)
	}
	if slices.Equal(schema.Types, []string{"null", "object"}) { // a pointer; providers insist on "object"
		schema.Type, schema.Types = "object", nil
	}
	return json.Marshal(schema)
}

// overrides has the schemas of types that are read otherwise than their kinds
// suggest, and nil for the other types that have been looked at.
type overrides map[reflect.Type]*infer.Schema

func (o overrides) find(t reflect.Type) error {
	if _, seen := o[t]; seen {
		return nil
	}
	if o[t] = ownSchema(t); o[t] != nil {
		return nil
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return o.find(t.Elem())
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(t) {
			tag := field.Tag.Get("json")
			if !field.IsExported() || field.Anonymous || tag == "-" {
				continue
			}
			if slices.Contains(strings.Split(tag, ",")[1:], "string") {
				return fmt.Errorf(`field %s has the option "string", which would hide its type from policy`, field.Name)
			}
			if err := o.find(field.Type); err != nil {
				return err
			}
		}
	}
	return nil
}

func ownSchema(t reflect.Type) *infer.Schema {
	switch reflect.New(t).Interface().(type) {
	case *json.Number:
		return &infer.Schema{Type: "number"}
	case *[]byte:
		return &infer.Schema{Type: "string", ContentEncoding: "base64"}
	case *big.Int:
		return &infer.Schema{Type: "integer"}
	case encoding.TextUnmarshaler:
		return &infer.Schema{Type: "string"}
	case json.Unmarshaler:
		return &infer.Schema{Types: []string{"null", "boolean", "number", "string", "array", "object"}}
	}
	return nil
}

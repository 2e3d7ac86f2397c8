package plugin

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/nomad-cuda/nomad-cuda/plugin/proto/sharedpb"
)

// Options are structs whose fields carry an hcl tag. One declaration gives the
// schema that Nomad checks, the decoding, and the limits:
//
//	Probes int `hcl:"probes" min:"1" max:"100"`
//
// A struct is a block. A pointer to one is a block whose absence matters.

var durationType = reflect.TypeFor[time.Duration]()

func schemaOf[T any]() *sharedpb.Spec { return objectSpec(reflect.TypeFor[T]()) }

func objectSpec(t reflect.Type) *sharedpb.Spec {
	members := map[string]*sharedpb.Spec{}
	for field := range t.Fields() {
		name := field.Tag.Get("hcl")
		if body, ok := blockType(field.Type); ok {
			members[name] = &sharedpb.Spec{Kind: &sharedpb.Spec_Block_{Block: &sharedpb.Spec_Block{Name: name, Body: objectSpec(body)}}}
		} else {
			members[name] = &sharedpb.Spec{Kind: &sharedpb.Spec_Attr_{Attr: &sharedpb.Spec_Attr{Name: name, Type: hclType(field.Type)}}}
		}
	}
	return &sharedpb.Spec{Kind: &sharedpb.Spec_Object_{Object: &sharedpb.Spec_Object{Members: members}}}
}

func blockType(t reflect.Type) (reflect.Type, bool) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t, t.Kind() == reflect.Struct
}

// hclType has Nomad pass numbers and flags on as text. Its own error for a value
// of the wrong type does not name the option.
func hclType(t reflect.Type) string {
	if t.Kind() == reflect.Slice {
		return "list(string)"
	}
	return "string"
}

// defaulter is a block behind a pointer, which needs its defaults when it appears.
type defaulter interface{ setDefaults() }

// decode overwrites the fields of options that the configuration sets.
func decode(config []byte, options any) error {
	var values map[string]any
	if len(config) > 0 {
		if err := msgpack.Unmarshal(config, &values); err != nil {
			return fmt.Errorf("the configuration is not a MessagePack map: %w", err)
		}
	}
	return decodeBlock("", values, reflect.ValueOf(options).Elem())
}

func decodeBlock(prefix string, values map[string]any, block reflect.Value) error {
	var errs []error
	for field, target := range block.Fields() {
		name := field.Tag.Get("hcl")
		switch value := values[name].(type) {
		case nil:
		case map[string]any:
			if target.Kind() == reflect.Pointer {
				target.Set(reflect.New(field.Type.Elem()))
				target.Interface().(defaulter).setDefaults()
				target = target.Elem()
			}
			errs = append(errs, decodeBlock(prefix+name+".", value, target))
		case []any:
			target.Set(reflect.MakeSlice(field.Type, len(value), len(value)))
			for i, item := range value {
				errs = append(errs, decodeValue(fmt.Sprintf("%s%s[%d]", prefix, name, i), item, target.Index(i), field.Tag))
			}
		default:
			errs = append(errs, decodeValue(prefix+name, value, target, field.Tag))
		}
	}
	return errors.Join(errs...)
}

func decodeValue(name string, value any, target reflect.Value, tag reflect.StructTag) error {
	text, isText := value.(string)
	allowed, ok := "a string", isText
	switch {
	case target.Type() == durationType:
		least, _ := time.ParseDuration(tag.Get("min"))
		most, _ := time.ParseDuration(tag.Get("max"))
		d, err := time.ParseDuration(text)
		allowed = fmt.Sprintf(`a duration such as "30s", from %s to %s`, tag.Get("min"), tag.Get("max"))
		ok = err == nil && least <= d && d <= most
		target.SetInt(int64(d))
	case target.CanInt():
		least, _ := strconv.ParseInt(tag.Get("min"), 10, 64)
		most, _ := strconv.ParseInt(tag.Get("max"), 10, 64)
		n, err := strconv.ParseInt(text, 10, 64)
		allowed = fmt.Sprintf("a whole number from %d to %d", least, most)
		ok = err == nil && least <= n && n <= most
		target.SetInt(n)
	case target.CanFloat():
		x, err := strconv.ParseFloat(text, 64)
		allowed, ok = "a number", err == nil && !math.IsNaN(x)
		target.SetFloat(x)
	case target.Kind() == reflect.Bool:
		allowed, ok = "true or false", text == "true" || text == "false"
		target.SetBool(text == "true")
	default:
		target.SetString(text)
	}
	return require(ok, name, text, allowed)
}

// require is the one form of a complaint about an option.
func require(ok bool, option, value, allowed string) error {
	if ok {
		return nil
	}
	return fmt.Errorf("%s is %.80q, but must be %s", option, value, allowed)
}

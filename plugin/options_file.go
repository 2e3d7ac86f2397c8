package plugin

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/hashicorp/go-hclog"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/nomad-cuda/nomad-cuda/driver"
)

// ReadDriverBlock gives the configuration that the driver would make of its
// config block. A nested block is a map[string]any, a list an []any, and any
// other value a string.
func ReadDriverBlock(block map[string]any) (driver.Config, error) {
	packed, err := packAsNomad[driverOptions](block)
	if err != nil {
		return driver.Config{}, err
	}
	return parseDriverConfig(packed)
}

// DeviceConfig is what decides which GPUs the device plugin offers.
type DeviceConfig struct {
	StateDir    string
	Enabled     bool
	IgnoredGPUs []string
}

// ReadDeviceBlock is [ReadDriverBlock] for the device plugin.
func ReadDeviceBlock(block map[string]any) (DeviceConfig, error) {
	server := newDeviceServer(hclog.NewNullLogger())
	packed, err := packAsNomad[deviceOptions](block)
	if err == nil {
		err = server.configure(packed)
	}
	o, _ := server.options.Get()
	return DeviceConfig{filepath.Clean(o.StateDir), o.Enabled, o.IgnoredGPUs}, err
}

// packAsNomad checks a block against the schema and encodes it, as an agent does
// before it hands the block to a plugin.
func packAsNomad[T any](block map[string]any) ([]byte, error) {
	if err := checkShape("", block, reflect.TypeFor[T]()); err != nil {
		return nil, err
	}
	return msgpack.Marshal(block)
}

func checkShape(prefix string, block map[string]any, options reflect.Type) error {
	types := map[string]reflect.Type{}
	for field := range options.Fields() {
		types[field.Tag.Get("hcl")] = field.Type
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(block)) {
		want, known := types[name]
		if !known {
			errs = append(errs, fmt.Errorf("%s%.80s is not an option", prefix, name))
			continue
		}
		nested, isBlock := block[name].(map[string]any)
		_, isList := block[name].([]any)
		switch body, wantBlock := blockType(want); {
		case wantBlock && isBlock:
			errs = append(errs, checkShape(prefix+name+".", nested, body))
		case wantBlock && isList:
			errs = append(errs, fmt.Errorf("%s%s must be one block, not several", prefix, name))
		case wantBlock:
			errs = append(errs, fmt.Errorf("%s%s must be a block", prefix, name))
		case want.Kind() == reflect.Slice && !isList:
			errs = append(errs, fmt.Errorf("%s%s must be a list", prefix, name))
		case want.Kind() != reflect.Slice && (isList || isBlock):
			errs = append(errs, fmt.Errorf("%s%s must be a single value", prefix, name))
		}
	}
	return errors.Join(errs...)
}

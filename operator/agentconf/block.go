package agentconf

import (
	"fmt"
	"io"
	"os"

	"github.com/hashicorp/hcl"
)

// maxFileBytes is far above any agent's configuration.
const maxFileBytes = 1 << 20

// Block is a block of HCL or JSON. A nested block is a map[string]any, under
// its label if it has one; a list is an []any; any other value is a string.
type Block map[string]any

// Block returns a nested block, or nil.
func (b Block) Block(name string) Block {
	nested, _ := b[name].(map[string]any)
	return nested
}

// Text returns a single value, or "".
func (b Block) Text(name string) string {
	text, _ := b[name].(string)
	return text
}

// Flag reports whether a value is true.
func (b Block) Flag(name string) bool { return b.Text(name) == "true" }

// List returns the values in a list.
func (b Block) List(name string) []string {
	items, _ := b[name].([]any)
	var texts []string
	for _, item := range items {
		texts = append(texts, fmt.Sprint(item))
	}
	return texts
}

func readFile(path string) (Block, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d bytes", path, maxFileBytes)
	}
	var decoded map[string]any
	if err := hcl.Unmarshal(text, &decoded); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return simplify(decoded).(map[string]any), nil
}

// simplify joins the pieces of each block, which the decoder gives as a list.
func simplify(value any) any {
	switch value := value.(type) {
	case map[string]any:
		block := map[string]any{}
		for name, member := range value {
			block[name] = simplify(member)
		}
		return block
	case []map[string]any:
		block := Block{}
		for _, piece := range value {
			// Only a second Consul cluster has a name among the blocks that are read.
			if name, named := piece["name"]; !named || name == "default" {
				block.merge(simplify(piece).(map[string]any))
			}
		}
		return map[string]any(block)
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = simplify(item)
		}
		return list
	default:
		return fmt.Sprint(value)
	}
}

// merge follows Nomad, for which a later value that is empty or false sets nothing.
func (b Block) merge(later Block) {
	for name, value := range later {
		_, set := b[name]
		switch {
		case b.Block(name) != nil && later.Block(name) != nil:
			b.Block(name).merge(later.Block(name))
		case !set || later.Text(name) != "false" && value != "":
			b[name] = value
		}
	}
}

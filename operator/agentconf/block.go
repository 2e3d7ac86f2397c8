package agentconf

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"

	"github.com/hashicorp/hcl"
	"github.com/hashicorp/hcl/hcl/ast"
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

// Flag reports whether a value is true, which may also be written 1.
func (b Block) Flag(name string) bool {
	set, _ := strconv.ParseBool(b.Text(name))
	return set
}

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
	block, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return block, nil
}

// Parse reads the text of one file. It walks the syntax tree, since the library
// cannot decode into a map some JSON that Nomad takes.
func Parse(text []byte) (Block, error) {
	file, err := hcl.ParseBytes(text)
	if err != nil {
		return nil, err
	}
	return blockOf(file.Node.(*ast.ObjectList), nil)
}

// blockOf joins repeated blocks. The names and labels in path lead to items.
func blockOf(items *ast.ObjectList, path []string) (map[string]any, error) {
	block := Block{}
	for _, item := range items.Items {
		var keys []string
		for _, key := range item.Keys {
			keys = append(keys, fmt.Sprint(key.Token.Value()))
		}
		if len(keys) == 0 {
			return nil, fmt.Errorf("at %v: a value has no name", item.Val.Pos())
		}
		value, err := valueOf(item.Val, slices.Concat(path, keys))
		if err != nil {
			return nil, err
		}
		for _, label := range slices.Backward(keys[1:]) {
			value = map[string]any{label: value}
		}
		name, piece := keys[0], Block{keys[0]: value}
		switch {
		case len(path) == 0 && cmp.Or(piece.Block("consul").Text("name"), "default") != "default":
			// It is for a second Consul cluster.
		case len(path) == 0 && len(keys) == 2 && name == "plugin":
			// Of one file's blocks for a plugin, Nomad takes the last.
			delete(block.Block(name), keys[1])
			block.merge(piece)
		case len(path) > 2 && path[0] == "plugin" && block.Block(name) != nil:
			// Nomad does not join the blocks inside a plugin's config.
			block[name] = []any{block[name], value}
		default:
			block.merge(piece)
		}
	}
	return block, nil
}

func valueOf(node ast.Node, path []string) (value any, err error) {
	switch node := node.(type) {
	case *ast.ObjectType:
		return blockOf(node.List, path)
	case *ast.ListType:
		list := make([]any, len(node.List))
		for i, item := range node.List {
			if list[i], err = valueOf(item, path); err != nil {
				return nil, err
			}
		}
		return list, nil
	default:
		err = hcl.DecodeObject(&value, node)
		return fmt.Sprint(value), err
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

package browser_test

import (
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The formats here are Chromium's own, from components/optimization_guide/proto.

func varint(n int) string { return string(binary.AppendUvarint(nil, uint64(n))) }

func number(tag, n int) string { return varint(tag<<3) + varint(n) }

func nested(tag int, fields ...string) string {
	body := strings.Join(fields, "")
	return varint(tag<<3|2) + varint(len(body)) + body
}

func entry(tag int, key string, value ...string) string {
	return nested(tag, nested(1, key), nested(2, value...))
}

// writeModel writes the files that turn on the echo model built into Chromium, and
// returns the one to name with --optimization-guide-manifest-override.
func writeModel(t *testing.T, kind string) string {
	dir := t.TempDir()
	put := func(name, data string) string {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(data), 0o600))
		return filepath.Join(dir, name)
	}
	override := map[string]any{"manifest_path": dir}
	weights, assets := "manifest", ""
	if kind == "download" || kind == "stalled" { // the weights are a component, to be fetched on demand
		const key, version = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff", "1.0.0.0"
		weights, assets = "weights", nested(1, entry(1, "weights", nested(1, key), nested(2, version)))
		if kind == "download" {
			override["components"] = map[string]any{key: map[string]string{version: dir}}
		}
	}
	put("weights.bin", "none")
	put("prompt_api.pb", nested(1, number(5, 1)))
	file := func(tag int, asset, name string) string { return nested(tag, nested(1, asset), nested(2, name)) }
	base := entry(1, "base", file(1, weights, "weights.bin"), number(2, 2), number(3, 2), number(5, 4096))
	solution := entry(4, "solution", nested(1, "base"), file(3, "manifest", "prompt_api.pb"))
	useCase := entry(1, "prompt_api", nested(1, "solution"))
	feature := entry(2, "prompt_api", nested(1, "type.googleapis.com/optimization_guide.proto.PromptApiFeatureConfig"), nested(2, nested(1, "prompt_api")))
	if kind == "" { // with no manifest at all, availability never answers
		useCase = entry(1, "another", nested(1, "solution"))
	}
	put("manifest.binarypb", assets+nested(2, base, solution)+entry(3, "cpu", useCase, feature))
	return put("override.json", string(must(json.Marshal(override))))
}

package aiorigin

import (
	"bytes"
	"encoding/xml"
	"regexp"
	"slices"
	"strings"

	"github.com/ailens/ailens/policy/aiorigin/internal/container"
)

// A meaning is what a term says about generation.
type meaning uint8

const (
	undecided meaning = iota // it may hold either
	generative
	capture
	notGenerative
)

type term struct {
	name    string
	meaning meaning
}

var unrecognised = term{name: "unrecognised"}

// A vocabulary holds terms by their names in lower case.
type vocabulary map[string]term

func newVocabulary(names map[meaning]string) vocabulary {
	v := vocabulary{}
	for m, list := range names {
		for name := range strings.FieldsSeq(list) {
			v[strings.ToLower(name)] = term{name, m}
		}
	}
	return v
}

func (v vocabulary) find(name string) term {
	if t, ok := v[strings.ToLower(strings.TrimSpace(name))]; ok {
		return t
	}
	return unrecognised
}

var (
	// sourceTypes are IPTC's digital source types, and C2PA's additions.
	sourceTypes = newVocabulary(map[meaning]string{
		generative:    "trainedAlgorithmicMedia compositeWithTrainedAlgorithmicMedia compositeSynthetic trainedAlgorithmicData",
		capture:       "digitalCapture computationalCapture compositeCapture negativeFilm positiveFilm print",
		notGenerative: "digitalCreation humanEdits minorHumanEdits algorithmicallyEnhanced algorithmicMedia dataDrivenMedia",
		undecided:     "composite screenCapture digitalArt virtualRecording softwareImage empty",
	})
	disclosures = newVocabulary(map[meaning]string{generative: "ai-generated ai-autonomous", undecided: "none ai-assisted mixed"})
	headerModes = newVocabulary(map[meaning]string{generative: "ai-originated machine-generated", undecided: "none ai-modified"})

	xmpSourceType = xml.Name{Space: "http://iptc.org/std/Iptc4xmpExt/2008-02-29/", Local: "DigitalSourceType"}
	xmpProvenance = xml.Name{Space: "http://purl.org/dc/terms/", Local: "provenance"}
)

// sourceType reads a term in any of its spellings: bare, as a URI or a QCode, or
// as schema.org's TrainedAlgorithmicMediaDigitalSource.
func sourceType(value string) term {
	value = strings.ToLower(strings.TrimRight(value, "/ \t\r\n"))
	value = strings.TrimPrefix(value[strings.LastIndexAny(value, "/:")+1:], "c2pa.")
	return sourceTypes.find(strings.TrimSuffix(value, "digitalsource"))
}

// standardType reports whether a source type is named as IPTC's or C2PA's.
var standardType = regexp.MustCompile(`(?i)^\s*(https?://(cv\.iptc\.org/newscodes|c2pa\.org)/digitalsourcetype/|digsrctype:|c2pa\.)\w+\s*$`).MatchString

func disclosure(value string) term { return disclosures.find(value) }

// headerMode reads a header such as `mode=ai-originated; model="x"`.
func headerMode(header string) term {
	for member := range strings.FieldsFuncSeq(header, func(r rune) bool { return r == ',' || r == ';' }) {
		if key, value, _ := strings.Cut(member, "="); strings.EqualFold(strings.TrimSpace(key), "mode") {
			return headerModes.find(strings.Trim(value, ` "`))
		}
	}
	return headerModes.find(header)
}

// A fingerprint is what an image generator leaves in a file's free text: a PNG
// keyword, if it has one of its own, and phrases that all stand in one text.
type fingerprint struct {
	generator, keyword string
	phrases            []string
}

var fingerprints = []fingerprint{
	{"fooocus", "fooocus_scheme", nil},
	{"fooocus", "", []string{`"full_negative_prompt"`, `"base_model"`}},
	{"invokeai", "invokeai_metadata", nil},
	{"invokeai", "invokeai_graph", nil},
	{"invokeai", "sd-metadata", nil},
	{"novelai", "Software", []string{"NovelAI"}},
	{"swarmui", "", []string{`"sui_image_params"`}},
	// ComfyUI also resizes and converts, so its graph counts only with a sampler.
	{"comfyui", "", []string{`"class_type"`, "Sampler"}},
	{"comfyui", "", []string{`"last_node_id"`, "Sampler"}},
	{"stable-diffusion-webui", "", []string{"Steps: ", "Sampler: ", "Seed: "}},
}

// generator names the image generator whose metadata is among texts, if any.
func generator(texts []container.Text) string {
	for _, text := range texts {
		// EXIF holds comments in ASCII or in UTF-16 of either order. Without the
		// zero bytes, the phrases read the same in all three.
		value := bytes.ReplaceAll(text.Value, []byte{0}, nil)
		lacks := func(phrase string) bool { return !bytes.Contains(value, []byte(phrase)) }
		for _, f := range fingerprints {
			if (f.keyword == "" || f.keyword == text.Key) && !slices.ContainsFunc(f.phrases, lacks) {
				return f.generator
			}
		}
	}
	return ""
}

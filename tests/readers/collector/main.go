// The OpenTelemetry Collector's OTLP receiver, on loopback.
//
// It prints its address, and then each sample that it receives as a line of JSON.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"sync"

	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
	"go.opentelemetry.io/collector/receiver/xreceiver"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

type sample struct {
	Type   string            `json:"type"`
	Labels map[string]string `json:"labels"`
	// From the leaf, each as its function, "file:line" and frame type.
	Frames [][3]string `json:"frames"`
	Value  int64       `json:"value"`
}

type dictionary struct{ pprofile.ProfilesDictionary }

func (d dictionary) text(index int32) string {
	return d.StringTable().At(int(index))
}

func (d dictionary) attributes(indices pcommon.Int32Slice) map[string]string {
	found := map[string]string{}
	for _, index := range indices.All() {
		attribute := d.AttributeTable().At(int(index))
		found[d.text(attribute.KeyStrindex())] = attribute.Value().AsString()
	}
	return found
}

func (d dictionary) frames(stack int32) (frames [][3]string) {
	for _, index := range d.StackTable().At(int(stack)).LocationIndices().All() {
		location := d.LocationTable().At(int(index))
		kind := d.attributes(location.AttributeIndices())["profile.frame.type"]
		for _, line := range location.Lines().All() {
			function := d.FunctionTable().At(int(line.FunctionIndex()))
			place := fmt.Sprintf("%s:%d", d.text(function.FilenameStrindex()), line.Line())
			frames = append(frames, [3]string{d.text(function.NameStrindex()), place, kind})
		}
	}
	return frames
}

func (d dictionary) print(resource pcommon.Resource, profile pprofile.Profile) {
	kind := d.text(profile.SampleType().TypeStrindex())
	for _, own := range profile.Samples().All() {
		labels := d.attributes(own.AttributeIndices())
		for key, value := range resource.Attributes().All() {
			labels[key] = value.AsString()
		}
		found := sample{kind, labels, d.frames(own.StackIndex()), own.Values().At(0)}
		must(json.NewEncoder(os.Stdout).Encode(found))
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	refusals := flag.Int("refuse", 0, "how many requests find the pipeline full at first")
	flag.Parse()
	var turn sync.Mutex
	next, err := xconsumer.NewProfiles(func(_ context.Context, request pprofile.Profiles) error {
		turn.Lock()
		defer turn.Unlock()
		if *refusals--; *refusals >= 0 {
			return errors.New("sending queue is full")
		}
		for _, resource := range request.ResourceProfiles().All() {
			for _, scope := range resource.ScopeProfiles().All() {
				for _, profile := range scope.Profiles().All() {
					dictionary{request.Dictionary()}.print(resource.Resource(), profile)
				}
			}
		}
		return nil
	})
	must(err)

	factory := otlpreceiver.NewFactory().(xreceiver.Factory)
	config := factory.CreateDefaultConfig()
	onlyHTTP := map[string]any{"protocols::http::endpoint": "127.0.0.1:0"}
	must(confmap.NewFromStringMap(onlyHTTP).Unmarshal(config))
	// Only its log tells the port.
	core, messages := observer.New(zap.InfoLevel)
	settings := receivertest.NewNopSettings(factory.Type())
	settings.Logger = zap.New(core)
	receiver, err := factory.CreateProfiles(context.Background(), settings, config, next)
	must(err)
	must(receiver.Start(context.Background(), componenttest.NewNopHost()))
	fmt.Println(messages.FilterMessage("Starting HTTP server").All()[0].ContextMap()["endpoint"])
	select {}
}

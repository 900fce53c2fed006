// What Grafana's own code shows of panels. Standard input: [{panel, answers}], with Prometheus's answer to each target.
// Grafana's server turns answers into frames and its app lists a field's options, so those two steps are ours.
const { window } = new (require("jsdom").JSDOM)("", { url: "http://localhost", pretendToBeVisual: true });
window.HTMLCanvasElement.prototype.getContext = () => ({ measureText: (text) => ({ width: 8 * text.length }) });
window.matchMedia = () => ({ matches: false, addEventListener() {} });
for (const name of Object.getOwnPropertyNames(window)) {
  if (!(name in globalThis) || name.endsWith("Event")) globalThis[name] = window[name];
}
require.extensions[".css"] = () => {};

const data = require("@grafana/data");
const { BigValue } = require("@grafana/ui");
const { createElement } = require("react");
const { renderToStaticMarkup } = require("react-dom/server");

const theme = data.createTheme();
const replaceVariables = (text) => text;
const option = (id) => ({ id, name: id, path: id, process: (value) => value, shouldApply: () => true });
const options = ["unit", "decimals", "min", "noValue", "color", "mappings", "thresholds"];
const fieldConfigRegistry = new data.FieldConfigOptionsRegistry(() => options.map(option));
data.standardTransformersRegistry.setInit(() =>
  [data.standardTransformers.mergeTransformer, data.standardTransformers.organizeFieldsTransformer].map((one) => ({
    id: one.id,
    name: one.name,
    transformation: async () => one,
  })),
);

function frames({ refId, format, legendFormat }, answer) {
  const time = (points) => ({ name: "Time", type: "time", values: points.map(([at]) => 1000 * at) });
  const numbers = (name, points) => ({ name, type: "number", values: points.map(([, value]) => Number(value)) });
  if (format === "table") {
    if (!answer.length) return [];
    const points = answer.map((series) => series.value);
    const label = (name) => ({ name, type: "string", values: answer.map((series) => series.metric[name]) });
    const labels = Object.keys(answer[0].metric).map(label);
    return [data.createDataFrame({ refId, fields: [time(points), ...labels, numbers(`Value #${refId}`, points)] })];
  }
  return answer.map(({ metric, value, values = [value] }) => {
    const config = { displayNameFromDS: data.renderLegendFormat(legendFormat, metric) };
    const fields = [time(values), { ...numbers("Value", values), labels: metric, config }];
    return data.createDataFrame({ refId, fields });
  });
}

async function show({ panel, answers }) {
  const { fieldConfig, options, targets, transformations = [] } = panel;
  const raw = targets.flatMap((target, place) => frames(target, answers[place]));
  const transformed = await new Promise((next) => data.transformDataFrame(transformations, raw).subscribe(next));
  const shown = data.applyFieldOverrides({ data: transformed, fieldConfig, fieldConfigRegistry, replaceVariables, theme });
  const named = (make) =>
    shown.flatMap((frame) =>
      frame.fields
        .filter((field) => field.type !== "time")
        .map((field) => [data.getFieldDisplayName(field, frame, shown), make(field)]),
    );
  if (panel.type === "timeseries") return named((field) => data.getFieldSeriesColor(field, theme).color);
  if (panel.type === "table") return named((field) => field.values.map((v) => data.formattedValueToString(field.display(v))));
  const values = data.getFieldDisplayValues({ data: shown, fieldConfig, ...options, replaceVariables, theme });
  return values.map(({ display }) => {
    const more = { width: 300, height: 200, count: values.length, textMode: options.textMode ?? "value_and_name" };
    const html = renderToStaticMarkup(createElement(BigValue, { value: display, theme, ...more }));
    return [html.replace(/(<[^>]*>)+/g, " ").trim(), display.color];
  });
}

Promise.all(JSON.parse(require("fs").readFileSync(0, "utf8")).map(show)).then((shown) =>
  process.stdout.write(JSON.stringify(shown), () => process.exit()),
);

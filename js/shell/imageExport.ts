/** Export of a pane's charts as one standalone SVG or PNG image. */

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const MARGIN = 12;
const [CAPTION_FONT_SIZE, CAPTION_LINE_HEIGHT] = [14, 20];
const PNG_SCALE = 2;
const STYLE_PROPERTIES = [
  ...["fill", "fill-opacity", "opacity", "stop-color", "paint-order", "visibility", "display"],
  ...["stroke", "stroke-width", "stroke-opacity", "stroke-dasharray"],
  ...["stroke-linejoin", "stroke-linecap"],
  ...["font-family", "font-size", "font-weight", "text-anchor", "dominant-baseline"],
];

function createSvgElement(tag: string, attributes: Record<string, string | number>): SVGElement {
  const node = document.createElementNS(SVG_NAMESPACE, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  return node;
}

/** Clone `chart` with computed styles inlined, because exports omit the page's style sheet. */
function cloneWithStyles(chart: SVGElement): SVGElement {
  const copy = chart.cloneNode(true) as SVGElement;
  const copies = [copy, ...copy.querySelectorAll("*")];
  [chart, ...chart.querySelectorAll("*")].forEach((original, i) => {
    const style = getComputedStyle(original);
    for (const name of STYLE_PROPERTIES) copies[i].setAttribute(name, style.getPropertyValue(name));
    // Editors such as Illustrator render a "transparent" fill as black.
    if (style.fill === "rgba(0, 0, 0, 0)") copies[i].setAttribute("fill", "none");
  });
  return copy;
}

interface TextLine {
  text: string;
  box: DOMRect;
  style: CSSStyleDeclaration;
}

/** Return the lines of the pane's HTML text, such as titles, the pager and the chosen options. */
function findTextLines(pane: HTMLElement): TextLine[] {
  const lines: TextLine[] = [...pane.querySelectorAll("select")].map((select) => ({
    text: select.selectedOptions[0]?.text ?? "",
    box: select.getBoundingClientRect(),
    style: getComputedStyle(select),
  }));
  const walker = document.createTreeWalker(pane, NodeFilter.SHOW_TEXT);
  const range = document.createRange();
  let line: TextLine | undefined;
  let lineParent: Element | undefined;
  for (let node = walker.nextNode(); node; node = walker.nextNode()) {
    const parent = node.parentElement as HTMLElement;
    if (
      parent.closest("svg, select, .gsa-toolbar button:not([aria-pressed=true])") ||
      !parent.checkVisibility()
    )
      continue;
    if (parent !== lineParent) [line, lineParent] = [undefined, parent];
    for (const { 0: word, index } of (node.textContent as string).matchAll(/\S+/g)) {
      range.setStart(node, index);
      range.setEnd(node, index + word.length);
      const box = range.getBoundingClientRect();
      if (line && Math.abs(line.box.top - box.top) < box.height / 2) {
        line.text += box.left - line.box.right > 1 ? ` ${word}` : word;
        line.box = new DOMRect(line.box.x, line.box.y, box.right - line.box.x, line.box.height);
      } else {
        line = { text: word, box, style: getComputedStyle(parent) };
        lines.push(line);
      }
    }
  }
  return lines;
}

/** Break `text` into lines of at most `maxWidth`, at spaces where possible. */
function wrapText(text: string, font: string, maxWidth: number): string[] {
  const context = new OffscreenCanvas(1, 1).getContext("2d") as OffscreenCanvasRenderingContext2D;
  context.font = font;
  const lines = [""];
  const fits = (line: string) => context.measureText(line.trimEnd()).width <= maxWidth;
  for (const part of text.split(/(?<= )/).flatMap((word) => (fits(word) ? word : [...word]))) {
    if (fits(lines.at(-1) + part)) lines[lines.length - 1] += part;
    else lines.push(part);
  }
  return lines;
}

function composeSvg(pane: HTMLElement, captions: string[]): SVGElement {
  const layers = [...pane.querySelectorAll<SVGElement | HTMLCanvasElement>("svg, canvas")].filter(
    (layer) => !layer.closest("button") && !layer.parentElement?.closest("svg"),
  );
  if (layers.length === 0) throw new Error("This view has no chart to save.");
  const textLines = findTextLines(pane);
  const boxes = layers.map((layer) => layer.getBoundingClientRect());
  const allBoxes = [...boxes, ...textLines.map((line) => line.box)];
  const style = getComputedStyle(pane.closest(".gsa") as Element);
  const left = Math.min(...allBoxes.map((box) => box.left)) - MARGIN;
  const width = Math.ceil(Math.max(...allBoxes.map((box) => box.right)) + MARGIN - left);
  const font = `600 ${CAPTION_FONT_SIZE}px ${style.fontFamily}`;
  const captionLines = captions.flatMap((text) => wrapText(text, font, width - 2 * MARGIN));
  const captionHeight = captionLines.length * CAPTION_LINE_HEIGHT + 6;
  const top = Math.min(...allBoxes.map((box) => box.top)) - MARGIN - captionHeight;
  const height = Math.ceil(Math.max(...allBoxes.map((box) => box.bottom)) + MARGIN - top);
  const svg = createSvgElement("svg", {
    width,
    height,
    viewBox: `0 0 ${width} ${height}`,
    "font-family": style.fontFamily,
  });
  svg.append(createSvgElement("rect", { width, height, fill: style.backgroundColor }));
  const appendText = (text: string, attributes: Record<string, string | number>) =>
    svg.appendChild(createSvgElement("text", { dy: "0.35em", ...attributes })).append(text);
  captionLines.forEach((text, i) => {
    const y = MARGIN + (i + 0.4) * CAPTION_LINE_HEIGHT;
    appendText(text, {
      x: MARGIN,
      y,
      fill: style.color,
      "font-size": CAPTION_FONT_SIZE,
      "font-weight": 600,
    });
  });
  for (const {
    text,
    box,
    style: { color, fontSize, fontWeight },
  } of textLines) {
    const [x, y] = [box.left - left, box.top + box.height / 2 - top];
    appendText(text, { x, y, fill: color, "font-size": fontSize, "font-weight": fontWeight });
  }
  layers.forEach((layer, i) => {
    const box = boxes[i];
    const layerGroup = createSvgElement("g", {
      transform: `translate(${box.left - left},${box.top - top})`,
    });
    layerGroup.append(
      layer instanceof HTMLCanvasElement
        ? createSvgElement("image", {
            href: layer.toDataURL(),
            width: box.width,
            height: box.height,
          })
        : cloneWithStyles(layer),
    );
    svg.append(layerGroup);
  });
  return svg;
}

export function renderPaneToSvg(pane: HTMLElement, captions: string[]): string {
  return new XMLSerializer().serializeToString(composeSvg(pane, captions));
}

export async function renderPaneToPng(pane: HTMLElement, captions: string[]): Promise<Blob> {
  const image = new Image();
  image.src = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(renderPaneToSvg(pane, captions))}`;
  await image.decode();
  const canvas = new OffscreenCanvas(image.width * PNG_SCALE, image.height * PNG_SCALE);
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}

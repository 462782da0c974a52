// Builds elements, and brings those on the page up to date. A string only ever becomes a text node.

const SVG = "http://www.w3.org/2000/svg";

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS(SVG, tag), attributes, children);

/** Changes only what differs, so that focus, selection and scrolling survive each refresh. */
export function update(parent, children) {
  const focused = document.activeElement;
  const target = focused?.getAttribute("href");
  updateChildren(parent, [...html("div", {}, children).childNodes]);
  // The rows may have moved under the keyboard's focus, which belongs with the link and not with the place.
  if (target && (!focused.isConnected || focused.getAttribute("href") !== target)) {
    const moved = [...parent.querySelectorAll("a")].find((each) => each.getAttribute("href") === target);
    moved?.focus({ preventScroll: true });
  }
}

function updateChildren(parent, wanted) {
  const present = [...parent.childNodes];
  wanted.forEach((node, at) => {
    const old = present[at];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (old.nodeType !== Node.TEXT_NODE) updateElement(old, node);
    else if (old.data !== node.data) old.data = node.data;
  });
  for (const extra of present.slice(wanted.length)) extra.remove();
}

function updateElement(old, node) {
  for (const name of old.getAttributeNames()) {
    if (!node.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old instanceof HTMLInputElement && old !== document.activeElement) old.value = node.value;
  updateChildren(old, [...node.childNodes]);
}

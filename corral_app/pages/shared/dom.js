// Making and updating elements. A string only ever becomes a text node, never markup.

export const byId = (id) => document.getElementById(id);

// As in h("a.button", { href }, "Open"). Children may be nested lists, with false or null for none.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  element.handlers = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = element.handlers[name] = value;
    else if (isShown(value)) setAttribute(element, name, value === true ? "" : value);
  }
  element.classList.add(...classes);
  element.append(...nodesOf(children));
  return element;
}

// Changes only what differs, so that focus, selection and scrolling outlast an update.
export function update(parent, ...children) {
  const wanted = nodesOf(children);
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (node instanceof Element) updateElement(old, node);
    else if (old.data !== node.data) old.data = node.data;
  });
}

function updateElement(old, wanted) {
  const { value } = wanted;
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const each of wanted.attributes) {
    if (old.getAttribute(each.name) !== each.value) setAttribute(old, each.name, each.value);
  }
  for (const name in old.handlers) old[name] = null;
  Object.assign(old, wanted.handlers, { handlers: wanted.handlers });
  update(old, ...wanted.childNodes);
  if (old.matches("input, select, textarea") && old !== document.activeElement) old.value = value;
}

function setAttribute(element, name, value) {
  if (name === "style") element.style.cssText = value; // The content policy forbids the attribute.
  else element.setAttribute(name, value);
}

const isShown = (value) => value !== false && value !== null && value !== undefined;

function nodesOf(children) {
  const shown = children.flat(Infinity).filter((child) => isShown(child) && child !== "");
  return shown.map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}

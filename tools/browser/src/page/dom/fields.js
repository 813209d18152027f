// Focus, values, lists and files.

const takesText = (element) =>
  element.isContentEditable ||
  element.localName === 'textarea' ||
  (element.localName === 'input' && !UNTYPED.includes(element.type));

// A label, or a component around one field, stands for that field.
function fieldOf(element, test) {
  if (test(element)) return element;
  if (element.control) return test(element.control) ? element.control : null;
  const inside = all('input,textarea,select', element).filter(test);
  return inside.length === 1 ? inside[0] : null;
}

function announce(field) {
  field.dispatchEvent(new Event('input', { bubbles: true, composed: true }));
  field.dispatchEvent(new Event('change', { bubbles: true }));
}

function fieldKind(element) {
  const field = fieldOf(element, takesText);
  if (!field) return 'other';
  return field.readOnly ? 'readOnly' : PICKED.includes(field.type) ? 'picked' : 'typed';
}

const isEmpty = (element) => fieldOf(element, takesText)?.value === '';

function focused() {
  let active = document.activeElement;
  while (active?.shadowRoot?.activeElement) active = active.shadowRoot.activeElement;
  return active;
}

function selectContents(field) {
  if (field.select) field.select();
  else getSelection().selectAllChildren(field);
}

function selectFocused() {
  const field = focused();
  if (document.hasFocus() && field && takesText(field)) selectContents(field);
}

function focus(element) {
  element.focus();
  return element.matches(':focus-within');
}

function selectField(element) {
  const field = fieldOf(element, takesText);
  if (!field || !(focus(field) || (field.isContentEditable && focused()?.contains(field)))) return false;
  selectContents(field);
  return true;
}

function pick(element, value) {
  const field = fieldOf(element, takesText);
  const before = field.value;
  field.value = value;
  if (field.value.toLowerCase() !== value.toLowerCase()) {
    field.value = before;
    return `This ${field.type} field does not take that value. Write it as HTML does: 2030-12-31, 23:59, #ff8800, 5.`;
  }
  announce(field);
  return null;
}

function choose(element, values) {
  const list = fieldOf(element, (node) => node.localName === 'select');
  if (!list) return { refused: 'It is not a <select>. Click it, then click an option.' };
  if (!list.multiple && values.length !== 1) return { refused: 'This list takes one choice. Give one value.' };
  const options = [...list.options].filter((option) => !option.matches(':disabled'));
  const chosen = values.map(
    (value) =>
      options.find((option) => tidy(option.label) === tidy(value)) ??
      options.find((option) => option.value === value) ??
      options.find((option) => tidy(option.label).toLowerCase() === tidy(value).toLowerCase()),
  );
  const labels = (some) => some.slice(0, 50).map((option) => tidy(option.label).slice(0, 80).toWellFormed());
  if (chosen.includes(undefined)) return { missing: [values[chosen.indexOf(undefined)], labels(options)] };
  list.selectedIndex = -1;
  for (const option of chosen) option.selected = true;
  announce(list);
  return { chosen: labels(chosen) };
}

function attach(element, files) {
  const takesFiles = (node) => node.localName === 'input' && node.type === 'file';
  // An upload button usually stands for a hidden input near it.
  let input;
  for (let node = element; node && !input; node = parentOf(node)) input = fieldOf(node, takesFiles);
  if (!input) return 'No single file input belongs to it. Give the selector of an input[type=file].';
  if (input.matches(':disabled')) return 'The file input is disabled. Do what the page asks for first.';
  if (files.length > 1 && !input.multiple) return 'The file input takes one file. Give only one.';
  const transfer = new DataTransfer();
  for (const { name, type, base64 } of files) {
    const text = atob(base64);
    const bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    transfer.items.add(new File([bytes], name, { type }));
  }
  input.files = transfer.files;
  announce(input);
  return null;
}

// What is shown lives in the address, so that Back, a reload and a bookmark all bring it back.
const tabs = {};
let state = {};

function address(values) {
  return `#${new URLSearchParams(Object.entries(values).filter(([, value]) => value))}`;
}

// A step to another tab or `afresh`, which drops the filters, is one that Back undoes.
function go(changes, afresh = false) {
  const isJump = afresh || (changes.tab && changes.tab !== state.tab);
  state = { ...(afresh ? {} : state), ...changes };
  if (isJump) history.pushState(null, "", address(state));
  render(isJump);
}

function readAddress() {
  state = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  render(true);
}

function render(isStale = false) {
  if (!Object.hasOwn(tabs, state.tab)) state.tab = flight.defects.length ? "defects" : "photos";
  for (const section of $$("section")) section.hidden = section.id !== state.tab;
  for (const button of $$("[data-tab]")) button.setAttribute("aria-current", button.dataset.tab === state.tab);
  tabs[state.tab].render(isStale);
  try {
    history.replaceState(null, "", address(state));
  } catch {
    // Safari refuses more than a few of these a second; the next one catches up.
  }
}

function link(text, target) {
  const click = (event) => {
    event.preventDefault();
    go(target, true);
  };
  return html("a", { href: address(target), click }, text);
}

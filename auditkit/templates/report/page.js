// What the other scripts share, the contents on a phone, and the buttons that copy a command.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The text that a <script type="application/gzip"> holds.
function unpacked(script) {
  const bytes = Uint8Array.from(atob(script.textContent), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

const contents = document.querySelector("nav details");
if (contents) {
  const narrow = matchMedia("(max-width: 62rem)");
  const fold = () => (contents.open = !narrow.matches);
  fold();
  narrow.addEventListener("change", fold);
  contents.addEventListener("click", (event) => event.target.closest("a") && fold());
}

for (const code of document.querySelectorAll(".command code")) {
  const button = element("button", { type: "button", className: "tool copy", ariaLive: "polite" }, "Copy");
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected: copy it with your keyboard";
    }
  });
  code.after(button);
}

// Whatever scrolls sideways can be reached and scrolled by keyboard.
const overflowing = new ResizeObserver((changes) => {
  for (const { target } of changes) {
    if (target.scrollWidth > target.clientWidth) target.tabIndex = 0;
    else target.removeAttribute("tabindex");
  }
});
for (const box of document.querySelectorAll(".scroll")) overflowing.observe(box);

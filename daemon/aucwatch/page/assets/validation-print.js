// A chart keeps the width that it was drawn at, so each is drawn again for the paper, and then for the screen.

for (const name of ["beforeprint", "afterprint"]) {
  addEventListener(name, () => {
    document.documentElement.classList.toggle("printing", name === "beforeprint");
    draw();
  });
}

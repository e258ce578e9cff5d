// The index passes its view and its table's state in the address, and gets them back.
getElement("back").hash = location.hash;

const glacierMap = data.packed && new GlacierMap([data.glacier], { loadLayers: () => data.packed });
glacierMap?.zoomToAll();

for (const button of document.querySelectorAll("button[data-copies]")) {
  button.onclick = async () => {
    const source = getElement(button.dataset.copies);
    try {
      await navigator.clipboard.writeText(source.innerText.trim());
      button.nextElementSibling.textContent = "Copied.";
    } catch {
      getSelection().selectAllChildren(source);
      button.nextElementSibling.textContent = "The browser denied the clipboard. The text is selected, so press Ctrl+C.";
    }
  };
}

// Runs as gr.HTML's js_on_load, which supplies element and trigger.

element.addEventListener("change", ({ target: input }) => {
  const [file] = input.files;
  if (!file) return;
  const send = (base64) => {
    trigger("upload", { name: file.name, size: file.size, base64 });
    // Cleared, so that the same file can be chosen again once it is put right.
    input.value = "";
  };
  // The server words the refusal, and needs only the size for it.
  if (file.size > Number(input.dataset.mostBytes)) return send("");
  const reader = new FileReader();
  reader.onloadend = () => send(reader.result?.split(",")[1] ?? "");
  reader.readAsDataURL(file);
});

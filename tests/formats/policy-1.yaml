version: 1
name: Support desk
rules:
  - {name: rudeness, scorer: fair}
  - {name: gloom, classifier: distilbert/distilbert-base-uncased-finetuned-sst-2-english, label: NEGATIVE}
  - {name: rivals, words: [Acme, Globex]}
  - {name: medical advice, description: This text gives medical advice.}

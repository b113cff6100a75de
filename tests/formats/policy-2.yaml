version: 2
name: Support desk
rules:
  - {name: rudeness, scorer: fair, threshold: 0.4, instruction: Stay polite.}
  - {name: rivals, words: [Acme, Target], case_sensitive: true, except: [Target date],
     action: mask, replacement: another shop}
  - {name: keys, pattern: 'sk-[A-Za-z0-9]{20,}', action: block, message: A colleague will help you.}
  - {name: privacy, personal_data: [email, phone, card, iban]}
examples:
  pass: [Your order ships on Monday.]
  catch: [Try Acme instead.]

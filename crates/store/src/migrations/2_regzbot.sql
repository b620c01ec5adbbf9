-- A report says whether regzbot follows its thread. In format 1, only its text shows that.
UPDATE mails SET body = replace(body, '"tells_of_merge":', '"has_regzbot":true,"tells_of_merge":')
WHERE body LIKE '%#regzbot introduced%';
